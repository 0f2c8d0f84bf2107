//! A toolkit in the classic shape.

mod abandoned;
mod cached;
mod compiler_id;
mod copies;
mod headers;
mod inventory;
mod item;
mod libraries;
mod plan;
mod shortcut;
pub mod stand_ins;
mod stub;
mod sync;
mod texts;

use std::path::{Path, PathBuf};

use cudascout_base::{Error, ErrorKind, Os, Result, Source, Version, distinct, files, storage};
use cudascout_catalog::compat::RELEASES;
use cudascout_engine::{Options, Resolution, Toolkit};
use cudascout_store::{Digest, disk};

pub use self::abandoned::{AbandonedHome, owners_of_homes};
pub use self::copies::original_headers;
use self::item::Item;
pub use self::libraries::import_library;
use self::plan::Plan;
use self::shortcut::Shortcut;

/// In a home: a record of each request that led to it.
const REQUESTS: &str = "cudascout-requests";

/// A folder that shows a toolkit in the shape of `/usr/local/cuda`.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    record: PathBuf,
    toolkit: Toolkit,
    release: Option<Version>,
    stub_failure: Option<Error>,
    users_files: Vec<PathBuf>,
}

impl Home {
    /// Makes the toolkit's home, or brings it up to date. Many processes may do so at once.
    pub fn new(toolkit: &Toolkit) -> Result<Self> {
        sync::in_writable_homes(toolkit.system(), |homes| Self::among(homes, toolkit))
    }

    /// The same, but where the user's data folder cannot be written, the home is below `fallback`.
    pub fn or_below(toolkit: &Toolkit, fallback: &Path) -> Result<Self> {
        Self::new(toolkit).or_else(|error| match error.kind() {
            ErrorKind::InvalidInput => Err(error),
            _ => Self::among(&storage::homes_below(&fallback.join(".cudascout")), toolkit),
        })
    }

    fn among(homes: &Path, toolkit: &Toolkit) -> Result<Self> {
        let toolkit = toolkit.for_building();
        let request = toolkit.record();
        let request_name = &Digest::default().bytes(&request).hex()[..16];
        let shortcut = Shortcut::new(homes, &toolkit, request_name);
        let mut users_files = Vec::new();
        let (path, release, stub_failure) = match shortcut.take(homes) {
            Some((name, release)) => (homes.join(name), release, None),
            None => {
                let resolution = toolkit.resolution();
                let roots = vec![owner(&toolkit).to_owned()];
                let mut plan = Plan { roots, ..Plan::of(&resolution, toolkit.system(), homes) };
                plan.add(compiler_id::FILE, Item::Text(compiler_id::of(&toolkit)));
                let path = homes.join(name(
                    &toolkit,
                    &resolution,
                    resolution.cuda.map(|release| release.major()),
                ));
                users_files = sync::bring_up_to_date(&path, &plan, &request)?;
                for earlier in homes_of_other_majors(homes, &toolkit, &resolution) {
                    users_files.extend(sync::bring_up_to_date(&earlier, &plan, &request)?);
                }
                if plan.stub_failure.is_none() && users_files.is_empty() {
                    shortcut.save(&path, plan.release);
                }
                (path, plan.release, plan.stub_failure)
            }
        };

        // In another user's home nothing can be written. Its latest request led here too, and will do.
        let (own, latest) =
            (path.join(REQUESTS).join(request_name), path.join(storage::HOME_RECORD));
        if !own.exists() {
            _ = disk::create_folder(&path.join(REQUESTS))
                .and_then(|()| disk::write(&own, &request));
        }
        if files::read(&latest).ok().as_ref() != Some(&request) {
            _ = disk::write(&latest, &request);
        }
        let record = if own.exists() { own } else { latest };
        Ok(Self { path, record, toolkit, release, stub_failure, users_files })
    }

    /// The same toolkit in a home whose nvcc can go through the cache. It must have an nvcc.
    pub fn cached(self) -> Result<Self> {
        let make = |home: &Path| cached::make(home, owner(&self.toolkit), &self.toolkit.record());
        let path = match (make(&self.path), storage::spare_homes(self.toolkit.system())) {
            // The two homes must lie side by side.
            (Err(_), Some(spare)) if !self.path.starts_with(&spare) => {
                return Self::among(&spare, &self.toolkit)?.cached();
            }
            (path, _) => path?,
        };
        let record = path.join(self.record.strip_prefix(&self.path).unwrap_or(&self.record));
        Ok(Self { path, record, ..self })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The toolkit as the home shows it: a borrowed compiler brings its headers, and its runtime
    /// if that is newer.
    pub fn toolkit(&self) -> &Toolkit {
        &self.toolkit
    }

    /// The file that makes a nested search replay this very request.
    pub fn record(&self) -> &Path {
        &self.record
    }

    /// The release of its runtime's headers.
    pub fn release(&self) -> Option<Version> {
        self.release
    }

    /// A text that changes when its compiler or its runtime does, and not when they only move.
    pub fn compiler_id(&self) -> String {
        compiler_id::of(&self.toolkit)
    }

    /// The files that the user put in it, where the toolkit has one of the same name.
    pub fn users_files(&self) -> &[PathBuf] {
        &self.users_files
    }

    /// Its nvcc, if it has one.
    pub fn nvcc(&self) -> Option<PathBuf> {
        let nvcc = self.path.join("bin").join(self.toolkit.system().program_name("nvcc"));
        nvcc.exists().then_some(nvcc)
    }

    /// Where the linker finds the libraries.
    pub fn link_folder(&self) -> PathBuf {
        files::join(&self.path, &libraries::link_folder(self.toolkit.system().target()))
    }

    /// A second folder with the same entries as one of its headers or libraries, for the variables that
    /// every compiler reads. Tools treat what those list as the system's: CMake gives no `RUNPATH` to it,
    /// and gcc ignores an `-I` of it. There is none if the user has copied files into the real one.
    pub fn implicit(&self, real: &Path) -> Option<PathBuf> {
        let names = |folder: &Path| files::names(folder, plan::is_shown_implicitly).ok();
        Some(real.join(plan::IMPLICIT)).filter(|copy| copy.exists() && names(copy) == names(real))
    }

    /// Where the loader finds the libraries.
    pub fn load_folder(&self) -> PathBuf {
        self.path.join(libraries::load_folder(self.toolkit.system().target()))
    }

    /// Where the linker finds the driver. Windows has an import library for that.
    pub fn stub_folder(&self) -> Result<PathBuf> {
        let stubs = self.link_folder().join("stubs");
        let failure = match self.toolkit.system().target().os() {
            Os::Linux => self.stub_failure.clone().filter(|_| !stubs.join("libcuda.so").exists()),
            _ => Some(Error::not_found("only Linux has one")),
        };
        failure.map_or(Ok(stubs), |error| Err(error.within("no driver stub")))
    }

    /// The folders to include from. CUDA 13 moved CCCL into one of its own.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        let include = self.path.join("include");
        let cccl = Some(include.join("cccl")).filter(|cccl| cccl.is_dir());
        [include].into_iter().chain(cccl).collect()
    }
}

/// The homes that a locked project had under other pins. CMake's build folders keep to those, so they follow the lock.
fn homes_of_other_majors(homes: &Path, toolkit: &Toolkit, resolution: &Resolution) -> Vec<PathBuf> {
    let Some(ours) = resolution.cuda.filter(|_| toolkit.locked().is_some()) else {
        return Vec::new();
    };
    let known =
        distinct(RELEASES.iter().map(|release| release.cuda().major()).chain([ours.major() + 1]));
    let others = known.into_iter().filter(|major| *major != ours.major());
    others
        .map(|major| homes.join(name(toolkit, resolution, Some(major))))
        .filter(|home| home.exists())
        .collect()
}

/// The folder's name. Requests that would fill a home differently must not share one, so it covers
/// each installation that is drawn on. Managed and system lenders are left out: every request sees
/// the same ones, and `cudascout install` must not move a home.
///
/// Users' builds hold this name, so what goes into it must never change.
fn name(toolkit: &Toolkit, resolution: &Resolution, major: Option<u32>) -> String {
    let Options { target, sysroot, toolkit: pin, .. } = toolkit.options();
    let target = target.unwrap_or(toolkit.system().host());
    let scope = format!("{target} {} {}", sysroot.unwrap_or_default().display(), !pin.is_empty());
    let major = major.map(|major| major.to_string()).unwrap_or_default();
    let particular = resolution
        .lenders
        .iter()
        .filter(|lender| !matches!(lender.source, Source::Managed | Source::System));
    let roots = [owner(toolkit)].into_iter().chain(particular.map(|origin| &*origin.root));
    let digest = roots.fold(Digest::default().text(scope).text(&major), Digest::text);
    format!("cuda{major}-{}", &digest.hex()[..16])
}

/// What a home is of: the anchor, or a locked project, whose home must outlast a change of its lock.
fn owner(toolkit: &Toolkit) -> &Path {
    match toolkit.locked().and(toolkit.project()) {
        Some(project) => &project.folder,
        None => toolkit.anchor().root(),
    }
}
