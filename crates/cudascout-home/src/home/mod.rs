//! A *home* is a folder of links and copies that presents a selected toolkit in the layout of
//! `/usr/local/cuda`, wherever its parts are installed.
//!
//! `layout` works out a `Plan` of what the home should contain, and `sync` makes the folder match
//! that plan. `shortcut` skips both while nothing has changed.

mod abandoned;
mod cached;
mod compiler_id;
mod copies;
mod cuda_folder;
mod headers;
mod inventory;
mod item;
mod layout;
mod libraries;
mod migration;
mod plan;
mod shortcut;
mod stub;
mod sync;
mod texts;
pub mod wrappers;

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

/// The subfolder of a generated `CUDA_HOME` that has the options and environment variables of each
/// search that selected it.
const REQUESTS: &str = "cudascout-requests";

/// A folder that presents a toolkit in the layout of `/usr/local/cuda`.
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
    /// Creates or updates the toolkit's home. Many processes may call this at once.
    pub fn new(toolkit: &Toolkit) -> Result<Self> {
        sync::in_writable_homes(toolkit.system(), |homes| Self::in_folder(homes, toolkit))
    }

    /// Like [`Self::new`], but creates the home below `fallback` if the user's data folder cannot
    /// be written.
    pub fn with_fallback(toolkit: &Toolkit, fallback: &Path) -> Result<Self> {
        Self::new(toolkit).or_else(|error| match error.kind() {
            ErrorKind::InvalidInput => Err(error),
            _ => Self::in_folder(&storage::homes_below(&fallback.join(".cudascout")), toolkit),
        })
    }

    /// Creates or updates the toolkit's home in `homes`, a folder that contains homes.
    fn in_folder(homes: &Path, toolkit: &Toolkit) -> Result<Self> {
        let toolkit = toolkit.for_building();
        let request = toolkit.record();
        let request_name = &Digest::default().bytes(&request).hex()[..16];
        let shortcut = Shortcut::new(homes, &toolkit, request_name);
        let mut users_files = Vec::new();
        let (path, release, stub_failure) = match shortcut.lookup(homes) {
            Some((name, release)) => (homes.join(name), release, None),
            None => {
                let resolution = toolkit.resolution();
                let roots = vec![owner(&toolkit).to_owned()];
                let mut plan = Plan { roots, ..layout::plan(&resolution, toolkit.system(), homes) };
                plan.add(compiler_id::FILE, Item::Text(compiler_id::of(&toolkit)));
                let path = homes.join(folder_name(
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

        // Writing fails in another user's home. The record of that home's latest request is then
        // used instead, since that request selected the same home.
        let (own_record, latest_record) =
            (path.join(REQUESTS).join(request_name), path.join(storage::HOME_RECORD));
        if !own_record.exists() {
            _ = disk::create_folder(&path.join(REQUESTS))
                .and_then(|()| disk::write(&own_record, &request));
        }
        if files::read(&latest_record).ok().as_ref() != Some(&request) {
            _ = disk::write(&latest_record, &request);
        }
        let record = if own_record.exists() { own_record } else { latest_record };
        Ok(Self { path, record, toolkit, release, stub_failure, users_files })
    }

    /// Returns the variant of this home whose nvcc is a wrapper script that can use the cache. The
    /// toolkit must have an nvcc.
    pub fn cached(self) -> Result<Self> {
        let make = |home: &Path| cached::make(home, owner(&self.toolkit), &self.toolkit.record());
        let path = match (make(&self.path), storage::fallback_homes(self.toolkit.system())) {
            // The two homes must be in the same folder, so if that is read-only, both are made in
            // the user's fallback folder.
            (Err(_), Some(spare)) if !self.path.starts_with(&spare) => {
                return Self::in_folder(&spare, &self.toolkit)?.cached();
            }
            (path, _) => path?,
        };
        let record = path.join(self.record.strip_prefix(&self.path).unwrap_or(&self.record));
        Ok(Self { path, record, ..self })
    }

    /// Returns the home's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the toolkit as the home presents it. If nvcc is borrowed from another installation,
    /// the headers come from there too, and so does the runtime if it is newer.
    pub fn toolkit(&self) -> &Toolkit {
        &self.toolkit
    }

    /// Returns the file that records this request's options and variables. A nested cudascout reads
    /// it to select the same toolkit.
    pub fn record(&self) -> &Path {
        &self.record
    }

    /// Returns the CUDA release of the runtime's headers.
    pub fn release(&self) -> Option<Version> {
        self.release
    }

    /// Returns an ID that changes when the compiler or the runtime changes, but not when they only
    /// move to another path.
    pub fn compiler_id(&self) -> String {
        compiler_id::of(&self.toolkit)
    }

    /// Returns the user's own files in the home that take the place of a toolkit file of the same
    /// name.
    pub fn users_files(&self) -> &[PathBuf] {
        &self.users_files
    }

    /// Returns the path of the home's nvcc, if the toolkit has one.
    pub fn nvcc(&self) -> Option<PathBuf> {
        let nvcc = self.path.join("bin").join(self.toolkit.system().program_name("nvcc"));
        nvcc.exists().then_some(nvcc)
    }

    /// Returns the folder where the linker finds the libraries.
    pub fn link_folder(&self) -> PathBuf {
        files::join(&self.path, &libraries::link_folder(self.toolkit.system().target()))
    }

    /// Returns the `implicit` subfolder of `real`, which is the home's `include` or `lib64`. The
    /// subfolder has links to the same entries, and is the one to list in `CPATH` or
    /// `LIBRARY_PATH`.
    ///
    /// Tools treat the folders in such variables as system folders: CMake leaves them out of a
    /// `RUNPATH`, and gcc ignores an `-I` that names one. Listing the subfolder avoids both.
    /// Returns `None` if the user has copied files into `real`, since the subfolder lacks those.
    pub fn implicit_mirror(&self, real: &Path) -> Option<PathBuf> {
        let names = |folder: &Path| files::names(folder, plan::is_mirrored_in_implicit).ok();
        Some(real.join(plan::IMPLICIT)).filter(|copy| copy.exists() && names(copy) == names(real))
    }

    /// Returns the folder where the dynamic loader finds the libraries.
    pub fn load_folder(&self) -> PathBuf {
        self.path.join(libraries::load_folder(self.toolkit.system().target()))
    }

    /// Returns the folder of link-time stubs for the driver. Fails if no stub could be made, and on
    /// Windows, which links to the driver through an import library.
    pub fn stub_folder(&self) -> Result<PathBuf> {
        let stubs = self.link_folder().join("stubs");
        let failure = match self.toolkit.system().target().os() {
            Os::Linux => self.stub_failure.clone().filter(|_| !stubs.join("libcuda.so").exists()),
            _ => Some(Error::not_found("driver stubs exist only for Linux")),
        };
        failure.map_or(Ok(stubs), |error| Err(error.prefixed_with("no driver stub")))
    }

    /// Returns the folders to put on the include path: `include`, and from CUDA 13 on
    /// `include/cccl`.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        let include = self.path.join("include");
        let cccl = Some(include.join("cccl")).filter(|cccl| cccl.is_dir());
        [include].into_iter().chain(cccl).collect()
    }
}

/// Returns the homes that a locked project had while it was pinned to other CUDA majors. CMake's
/// build folders keep the paths of those homes, so they are updated to the current lock too.
fn homes_of_other_majors(homes: &Path, toolkit: &Toolkit, resolution: &Resolution) -> Vec<PathBuf> {
    let (Some(current), Some(_)) = (resolution.cuda, toolkit.locked()) else {
        return Vec::new();
    };
    let majors = distinct(
        RELEASES.iter().map(|release| release.cuda().major()).chain([current.major() + 1]),
    );
    let other_majors = majors.into_iter().filter(|major| *major != current.major());
    other_majors
        .map(|major| homes.join(folder_name(toolkit, resolution, Some(major))))
        .filter(|home| home.exists())
        .collect()
}

/// Returns the name of a home's folder, such as `cuda13-7d0b4ddefde46e4c`.
///
/// Requests that would fill a home differently must not share one, so the hash covers each
/// installation that lends a part. Managed and system installations are left out: every request
/// sees the same ones, and `cudascout install` must not move a home.
///
/// Users' build folders record this name, so the inputs of the hash must never change.
fn folder_name(toolkit: &Toolkit, resolution: &Resolution, major: Option<u32>) -> String {
    let Options { target, sysroot, toolkit: pin, .. } = toolkit.options();
    let target = target.unwrap_or(toolkit.system().host());
    let scope = format!("{target} {} {}", sysroot.unwrap_or_default().display(), !pin.is_empty());
    let major = major.map(|major| major.to_string()).unwrap_or_default();
    let request_specific = resolution
        .lenders
        .iter()
        .filter(|lender| !matches!(lender.source, Source::Managed | Source::System));
    let roots = [owner(toolkit)].into_iter().chain(request_specific.map(|origin| &*origin.root));
    let digest = roots.fold(Digest::default().text(scope).text(&major), Digest::text);
    format!("cuda{major}-{}", &digest.hex()[..16])
}

/// Returns the folder that a home belongs to. That is the root of the toolkit's anchor (its main
/// installation) or, for a locked project, the project's folder, so that the home keeps its path
/// when the lock changes.
fn owner(toolkit: &Toolkit) -> &Path {
    match toolkit.locked().and(toolkit.project()) {
        Some(project) => &project.folder,
        None => toolkit.anchor().root(),
    }
}
