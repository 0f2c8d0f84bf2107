//! Loading a library with all that it needs.
//!
//! A loaded library satisfies any later request for its name. So once each dependency is loaded
//! by its full path, the system loader has no choice left to get wrong.

mod failure;
mod library;
mod os;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cudascout_base::prelude::*;
use cudascout_base::{Error, ErrorKind, Platform, Result, Source, files, process};
use cudascout_binary::{Binary, Loader, companions, loader_name};
use cudascout_catalog::{self as catalog, Entry, LibraryName, Tie};

use crate::select::Selection;
use crate::site::major_of_library;

pub use library::Library;

/// Two threads with different toolkits must not both find the process free of CUDA.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// # Safety
///
/// The initialisers of the libraries must be sound to run.
pub unsafe fn load(selection: &Selection, entry: Entry) -> Result<Library> {
    let (platform, target) = (Platform::current()?, selection.search.system.target());
    if platform != target {
        let message =
            format!("libraries for {target} cannot be loaded into a process on {platform}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let name = |path: &Path| catalog::identify_library(files::name_of(path), platform.os());
    let resident =
        process::loaded_modules().into_iter().filter_map(|path| Some((name(&path)?, path)));
    let mut job = Job {
        selection,
        platform,
        resident: resident.collect(),
        started: Vec::new(),
        done: Vec::new(),
    };
    if entry.tie != Tie::Driver {
        job.refuse_another_major(entry)?;
    }
    let (path, source) = job.choose(entry)?;
    job.load_file(Some(entry), &path, source)?;
    Ok(Library::from_load_order(job.done))
}

/// One call of [`load`]. It is made only there, so its methods hold that function's promise.
struct Job<'a> {
    selection: &'a Selection,
    platform: Platform,
    /// The CUDA libraries that were in the process before.
    resident: Vec<(LibraryName, PathBuf)>,
    started: Vec<PathBuf>,
    done: Vec<Library>,
}

impl Job<'_> {
    fn is_of_another_major(&self, library: &Path) -> Option<u32> {
        let ours = self.selection.anchor.major?;
        major_of_library(library, self.platform).filter(|theirs| *theirs != ours)
    }

    fn refuse_another_major(&self, entry: Entry) -> Result<()> {
        let majors =
            || self.resident.iter().map(|(_, path)| (path, major_of_library(path, self.platform)));
        let Some(ours) = self.selection.anchor.major else { return Ok(()) };
        // A process that already mixes majors can go on with either.
        if majors().any(|(_, major)| major == Some(ours)) {
            return Ok(());
        }
        let Some((path, Some(theirs))) = majors().find(|(_, major)| major.is_some()) else {
            return Ok(());
        };
        let message = format!(
            "cannot load {entry} for CUDA {ours}: this process already has {}, of CUDA {theirs}",
            path.display()
        );
        Err(Error::new(ErrorKind::Load, message)
            .with_trail(self.selection.trail.clone())
            .with_help(format!("select CUDA {theirs}, or load CUDA {ours} in another process")))
    }

    /// The copy that is already loaded, or else the toolkit's.
    fn choose(&self, entry: Entry) -> Result<(PathBuf, Source)> {
        let mut resident = self.resident.iter().filter(|(name, _)| name.entry == entry);
        match resident.find(|(_, path)| self.is_of_another_major(path).is_none()) {
            Some((_, path)) => Ok((path.clone(), Source::Loaded)),
            None => {
                self.selection.explain(entry).map(|found| (found.path().to_owned(), found.source()))
            }
        }
    }

    /// Loads a file after its dependencies and companions. A new companion has no `entry`.
    fn load_file(&mut self, entry: Option<Entry>, path: &Path, source: Source) -> Result<()> {
        if self.started.iter().any(|started| started == path) {
            return Ok(());
        }
        self.started.push(path.to_owned());
        let needed =
            Binary::open(path).and_then(|binary| binary.links()).unwrap_or_default().needed;

        for name in &needed {
            self.load_needed(name, path, source)?;
        }
        // These are opened on first use, if ever, so the library is of use without them.
        for dependency in entry.into_iter().flat_map(Entry::dependencies) {
            if let Ok((path, source)) = self.choose(dependency) {
                _ = self.load_file(Some(dependency), &path, source);
            }
        }
        if let Some(entry) = entry {
            self.load_companions(entry, path, source)?;
        }

        // SAFETY: the caller of `load` vouched for the libraries' initialisers.
        let handle = unsafe { os::open(path, entry.is_some_and(|entry| entry.deep_bind)) }
            .map_err(|words| failure::explain(self.selection, path, &words))?;
        let name = entry.map_or_else(|| stem(path), |entry| entry.name.to_owned());
        self.done.push(Library::new(name, path, source, handle));
        Ok(())
    }

    /// Loads the CUDA library that `dependant` names. Any other is the system loader's business.
    fn load_needed(&mut self, name: &str, dependant: &Path, source: Source) -> Result<()> {
        let Some(wanted) = catalog::identify_library(name, self.platform.os()) else {
            return Ok(());
        };
        let entry = wanted.entry;
        let is_wanted = |path: &Path| loader_name(path).eq_ignore_ascii_case(name);
        if let Some((path, source)) = self.choose(entry).ok().filter(|(path, _)| is_wanted(path)) {
            return self.load_file(Some(entry), &path, source);
        }
        let beside = dependant.with_file_name(name);
        if beside.exists() {
            return match Binary::open_for(&beside, self.platform) {
                Ok(_) => self.load_file(Some(entry), &beside, source),
                Err(defect) => Err(failure::unusable(dependant, &beside, defect)),
            };
        }
        let Some(left_to_loader) = Loader::new(&self.selection.search.system).resolve(name) else {
            return Ok(());
        };
        let path = &left_to_loader.path;
        match (self.is_of_another_major(path), Binary::open(path)) {
            (Some(major), _) => {
                Err(failure::unusable(dependant, path, format!("belongs to CUDA {major}")))
            }
            (None, Err(defect)) => Err(failure::unusable(dependant, path, defect)),
            (None, Ok(_)) => Ok(()),
        }
    }

    /// Without a driver there is no GPU to use such a companion on, and the rest still serves.
    fn lacks_driver_for(&self, companion: &Path) -> bool {
        let needed =
            Binary::open(companion).and_then(|binary| binary.links()).unwrap_or_default().needed;
        let mut known =
            needed.iter().filter_map(|name| catalog::identify_library(name, self.platform.os()));
        known.any(|name| name.entry.tie == Tie::Driver && self.choose(name.entry).is_err())
    }

    /// Loads what the library will open by name on first use, and might not find by itself.
    fn load_companions(&mut self, entry: Entry, library: &Path, source: Source) -> Result<()> {
        os::allow_late_opens_beside(library);
        let essential =
            entry.group().map(catalog::Group::complete_sets).unwrap_or_default().concat();
        for path in companions::beside(library, entry, self.platform.os()) {
            let companion = catalog::identify_library(files::name_of(&path), self.platform.os());
            let companion = companion.map(|name| name.entry);
            let resident =
                self.resident.iter().find(|(_, known)| known.file_name() == path.file_name());
            let (path, source) =
                resident.map_or((path, source), |(_, known)| (known.clone(), Source::Loaded));
            let loaded = match Binary::open_for(&path, self.platform) {
                Ok(_) => self.load_file(companion, &path, source),
                Err(defect) => Err(failure::unusable(library, &path, defect)),
            };
            let is_essential = companion.is_some_and(|companion| essential.contains(&companion));
            if loaded.is_err() && is_essential && !self.lacks_driver_for(&path) {
                loaded?;
            }
        }
        Ok(())
    }
}

/// `cudnn_new` for `libcudnn_new.so.9` or `cudnn_new64_9.dll`.
fn stem(path: &Path) -> String {
    let name = files::name_of(path).trim_start_matches("lib");
    name.split('.').next().and_then(|stem| stem.split("64_").next()).unwrap_or(name).to_owned()
}
