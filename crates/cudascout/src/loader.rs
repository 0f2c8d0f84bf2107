//! Where the system loader looks for a library that is asked for by name, worked out by reading.

use std::path::{Path, PathBuf};

use crate::binary::{Binary, Defect};
use crate::ld_cache::LdCache;
use crate::{Os, System, files};

const CACHE: &str = "/etc/ld.so.cache";

/// A place that the loader tries, and the setting that sends it there.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub path: PathBuf,
    pub via: &'static str,
}

pub struct Loader<'a> {
    system: &'a System,
    cache: Option<LdCache>,
}

impl<'a> Loader<'a> {
    pub fn new(system: &'a System) -> Self {
        let has_cache = system.target().os() == Os::Linux;
        Self { system, cache: has_cache.then(|| LdCache::read(&system.rooted(CACHE))).flatten() }
    }

    /// The folders that come before the cache.
    fn first_folders(&self) -> impl Iterator<Item = Place> + use<> {
        let (system_folder, variable) = match self.system.target().os() {
            Os::Linux => (None, "LD_LIBRARY_PATH"),
            Os::Windows => {
                let windows = self.system.path_var("SystemRoot").unwrap_or("/Windows".into());
                (Some(self.system.rooted(windows).join("System32")), "PATH")
            }
        };
        let listed = self.system.search_path(variable).into_iter();
        let system_folder = system_folder.map(|path| Place { path, via: "System32" });
        system_folder.into_iter().chain(listed.map(move |path| Place { path, via: variable }))
    }

    fn cached(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Place> {
        let entries =
            self.cache.as_ref().map(|cache| cache.entries(self.system.target().arch(), wanted));
        entries
            .into_iter()
            .flatten()
            .map(|entry| Place { path: self.system.rooted(entry.path), via: CACHE })
    }

    fn default_folders(&self) -> impl Iterator<Item = Place> {
        let target = self.system.target();
        let multiarch = ["/lib", "/usr/lib"].map(|lib| format!("{lib}/{}", target.triplet()));
        let plain = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(String::from);
        (multiarch.into_iter().chain(plain))
            .filter(move |_| target.os() == Os::Linux)
            .map(|folder| Place { path: self.system.rooted(folder), via: "the default folders" })
    }

    /// Every file of this name within the loader's reach, in its order.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = Place> {
        let inside = move |folder: Place| Place { path: folder.path.join(name), ..folder };
        (self.first_folders().map(inside))
            .chain(self.cached(move |cached| cached == name))
            .chain(self.default_folders().map(inside))
            .filter(|file| file.path.symlink_metadata().is_ok())
    }

    /// The file that the loader would open. It passes over other machines' files, but not junk.
    pub fn resolve(&self, name: &str) -> Option<Place> {
        self.candidates(name).find(|file| {
            let opened = Binary::open_for(&file.path, self.system.target());
            !matches!(opened, Err(Defect::Foreign(_) | Defect::Unreadable(_)))
        })
    }

    /// The files within the loader's reach whose names are `wanted`, in its order.
    pub fn files(&self, wanted: impl Fn(&str) -> bool + Copy) -> Vec<Place> {
        let list = |folder: Place| {
            let names = files::names(&folder.path, wanted).unwrap_or_default();
            names.into_iter().map(move |name| Place { path: folder.path.join(name), ..folder })
        };
        // The default folders are large, and a cache already says what they hold.
        let uncached = self.default_folders().filter(|_| self.cache.is_none());
        let listed = self.first_folders().flat_map(list);
        listed.chain(self.cached(wanted)).chain(uncached.flat_map(list)).collect()
    }
}

/// The folders in an `RPATH` or `RUNPATH` of `binary`. Relative ones depend on where the program
/// is started, so they are left out.
pub fn search_folders(list: &str, binary: &Path) -> Vec<PathBuf> {
    let origin = binary.parent().unwrap_or(binary);
    let expand =
        |entry: &str| match entry.strip_prefix("$ORIGIN").or(entry.strip_prefix("${ORIGIN}")) {
            Some(rest) => files::join(origin, rest),
            None => PathBuf::from(entry),
        };
    list.split(':').map(expand).filter(|folder| folder.is_absolute()).collect()
}
