//! Works out where the system loader would find a library by name, without loading anything.

mod ld_cache;

use std::path::{Path, PathBuf};

use cudascout_base::{Defect, Os, System, Via, files};
use cudascout_catalog as catalog;

use self::ld_cache::LdCache;
use crate::format::Binary;

const CACHE: &str = "/etc/ld.so.cache";
const HWCAPS: &str = "glibc-hwcaps";

/// A file or folder that the loader tries, and the setting that makes it look there.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The path as the search built it, which may contain `..`.
    pub path: PathBuf,
    /// The setting that the path comes from, such as `LD_LIBRARY_PATH` or an `RPATH`.
    pub via: Via,
}

/// The loader's settings that apply to every program: its environment variables, `ld.so.cache` and
/// the default folders.
pub struct Loader<'a> {
    system: &'a System,
    cache: Option<LdCache>,
}

impl<'a> Loader<'a> {
    /// Makes the loader for `system`'s target. On Linux, this reads `ld.so.cache`.
    pub fn new(system: &'a System) -> Self {
        let has_cache = system.target().os() == Os::Linux;
        Self {
            system,
            cache: has_cache.then(|| LdCache::read(&system.under_sysroot(CACHE))).flatten(),
        }
    }

    /// Returns the folders that are searched first: `LD_LIBRARY_PATH` on Linux, and `System32` and
    /// `PATH` on Windows.
    pub fn first_folders(&self) -> impl Iterator<Item = Candidate> + use<> {
        let (system_folder, variable) = match self.system.target().os() {
            Os::Linux => (None, "LD_LIBRARY_PATH"),
            _ => {
                let windows = self.system.path_var("SystemRoot").unwrap_or("/Windows".into());
                (Some(self.system.under_sysroot(windows).join("System32")), "PATH")
            }
        };
        let listed = self.system.search_path(variable).into_iter();
        let system_folder = system_folder.map(|path| Candidate { path, via: Via::System32 });
        system_folder
            .into_iter()
            .chain(listed.map(move |path| Candidate { path, via: Via::Variable(variable) }))
    }

    /// Returns the files in `ld.so.cache` whose names `wanted` accepts. `prefix_filter` is a
    /// cheaper test that runs first, on the bytes from the start of each name.
    fn cached(
        &self,
        prefix_filter: impl Fn(&[u8]) -> bool,
        wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Candidate> {
        let entries = self
            .cache
            .as_ref()
            .map(|cache| cache.entries(self.system.target().arch(), prefix_filter));
        entries.into_iter().flatten().filter(move |entry| wanted(entry.name)).map(|entry| {
            Candidate { path: self.system.under_sysroot(entry.path), via: Via::LdCache }
        })
    }

    /// Returns the first file of this name in `ld.so.cache`, as `ldconfig -p` would list it.
    pub fn in_cache(&self, name: &str) -> Option<PathBuf> {
        self.cached(|start| start.starts_with(name.as_bytes()), |cached| cached == name)
            .next()
            .map(|file| file.path)
    }

    /// Returns the folders, such as `/usr/lib`, that glibc searches after `ld.so.cache`.
    pub fn default_folders(&self) -> impl Iterator<Item = Candidate> {
        let target = self.system.target();
        let multiarch = ["/lib", "/usr/lib"].map(|lib| format!("{lib}/{}", target.triplet()));
        let plain = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(String::from);
        (multiarch.into_iter().chain(plain)).filter(move |_| target.os() == Os::Linux).map(
            |folder| Candidate {
                path: self.system.under_sysroot(folder),
                via: Via::DefaultFolders,
            },
        )
    }

    /// Returns every file of this name that the loader could find, in search order.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = Candidate> {
        self.first_folders()
            .flat_map(move |folder| self.candidates_in(folder, name))
            .chain(self.fallback_candidates(name))
    }

    /// Returns the files of this name that are tried after any `RUNPATH`: those in `ld.so.cache`,
    /// then those in the default folders.
    pub fn fallback_candidates(&self, name: &str) -> impl Iterator<Item = Candidate> {
        let is_usable = |file: &Candidate| {
            let level = file
                .path
                .parent()
                .filter(|folder| folder.parent().is_some_and(|above| above.ends_with(HWCAPS)));
            level.is_none_or(|level| self.hwcaps().any(|supported| level.ends_with(supported)))
                && file.path.symlink_metadata().is_ok()
        };
        let defaults =
            self.default_folders().flat_map(move |folder| self.candidates_in(folder, name));
        self.cached(|start| start.starts_with(name.as_bytes()), move |cached| cached == name)
            .filter(is_usable)
            .chain(defaults)
    }

    /// Returns the files of this name in a folder. Copies in the `glibc-hwcaps` subfolders that
    /// this processor supports come first.
    pub fn files_in(&self, folder: &Path, name: &str) -> Vec<PathBuf> {
        if self.system.target().os() == Os::Windows && !cfg!(windows) {
            let names =
                files::names(folder, |other| other.eq_ignore_ascii_case(name)).unwrap_or_default();
            return names.iter().map(|name| folder.join(name)).collect();
        }
        let optimized = folder.join(HWCAPS);
        let optimized = self
            .hwcaps()
            .take(if optimized.is_dir() { usize::MAX } else { 0 })
            .map(|level| optimized.join(level).join(name));
        optimized
            .chain([folder.join(name)])
            .filter(|file| file.symlink_metadata().is_ok())
            .collect()
    }

    fn candidates_in(
        &self,
        folder: Candidate,
        name: &str,
    ) -> impl Iterator<Item = Candidate> + use<> {
        self.files_in(&folder.path, name)
            .into_iter()
            .map(move |path| Candidate { path, via: folder.via.clone() })
    }

    /// Returns whether this processor is known to be below an x86-64 feature level, such as 3 for
    /// `x86-64-v3`.
    pub fn lacks_level(&self, level: u32) -> bool {
        !self.system.is_cross()
            && self.hwcaps().all(|supported| supported != format!("x86-64-v{level}"))
    }

    /// Returns the x86-64 feature levels that this processor supports, highest first.
    fn hwcaps(&self) -> impl Iterator<Item = &'static str> + use<> {
        #[cfg(target_arch = "x86_64")]
        let has = [
            is_x86_feature_detected!("avx512vl"),
            is_x86_feature_detected!("avx2"),
            is_x86_feature_detected!("sse4.2"),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let has = [false; 3];
        let is_native = !self.system.is_cross();
        let levels = ["x86-64-v4", "x86-64-v3", "x86-64-v2"].into_iter().zip(has);
        levels.filter(move |(_, has)| *has && is_native).map(|(level, _)| level)
    }

    /// Returns the file that the loader would open for this name. A file that is unreadable or for
    /// another platform is skipped, but a corrupt one is not.
    pub fn resolve(&self, name: &str) -> Option<Candidate> {
        self.candidates(name).find(|file| {
            let opened = Binary::open_for(&file.path, self.system.target());
            !matches!(opened, Err(Defect::Foreign(_) | Defect::Unreadable(_)))
        })
    }

    /// Returns the files that the loader could find and whose names `wanted` accepts, in search
    /// order. `wanted` must accept only names from the catalog.
    pub fn files(&self, wanted: impl Fn(&str) -> bool + Copy) -> Vec<Candidate> {
        let list = |folder: Candidate| {
            let names = files::names(&folder.path, wanted).unwrap_or_default();
            names.into_iter().map(move |name| Candidate {
                path: folder.path.join(name),
                via: folder.via.clone(),
            })
        };
        // The default folders are large, so they are listed only if there is no cache of them.
        let uncached = self.default_folders().filter(|_| self.cache.is_none());
        let listed = self.first_folders().flat_map(list);
        listed
            .chain(self.cached(catalog::may_be_known, wanted))
            .chain(uncached.flat_map(list))
            .collect()
    }
}

/// Returns the folders in `list`, an `RPATH` or `RUNPATH` of `binary`, with `$ORIGIN` expanded.
/// Relative folders depend on the program's working directory, so they are left out.
pub fn search_folders(list: &str, binary: &Path) -> Vec<PathBuf> {
    let origin = binary.parent().unwrap_or(binary);
    let expand =
        |entry: &str| match entry.strip_prefix("$ORIGIN").or(entry.strip_prefix("${ORIGIN}")) {
            Some(rest) => files::join(origin, rest),
            None => PathBuf::from(entry),
        };
    list.split(':').map(expand).filter(|folder| folder.is_absolute()).collect()
}
