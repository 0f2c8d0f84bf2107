//! The lists of folders that shells, compilers, linkers and loaders search.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, Source, storage, vars};
use cudascout_home::host_compiler::msvc;

use super::Environment;

/// Where programs are looked for when there is no `PATH`.
const DEFAULT_PATH: [&str; 2] = ["/bin", "/usr/bin"];

impl Environment {
    pub(super) fn set_search_paths(&mut self) {
        let (home, system) = (self.home.0.clone(), self.system().clone());
        self.prepend("PATH", [home.path().join("bin")]);
        if system.host().os() == Os::Linux && !system.has_var("PATH") {
            DEFAULT_PATH.iter().for_each(|folder| self.append("PATH", Path::new(folder)));
        }
        if system.target().os() == Os::Windows {
            self.prepend(vars::CUDA_LIBRARY_PATH, [home.link_folder()]);
            self.prepend("LIB", [home.link_folder()]);
            self.prepend("INCLUDE", home.include_folders());
            // clang takes a set `INCLUDE` or `LIB` for a developer shell's, and looks no further.
            return msvc::developer_folders(&system)
                .iter()
                .for_each(|(name, folder)| self.append(name, folder));
        }
        self.prepend(vars::CUDA_LIBRARY_PATH, [home.path().to_owned()]);
        self.set_include_paths();
        let implicit = home.implicit(&home.link_folder()).unwrap_or(home.link_folder());
        self.prepend("LIBRARY_PATH", [implicit].into_iter().chain(home.stub_folder()));
        self.prepend("PKG_CONFIG_PATH", [home.link_folder().join("pkgconfig")]);
        self.prepend("LD_LIBRARY_PATH", [home.load_folder()]);
        // As on NixOS, the driver may be in a known folder that the loader does not search.
        let unreached = self.driver().filter(|driver| driver.source() == Source::System);
        if let Some(folder) = unreached.as_ref().and_then(|driver| driver.path().parent()) {
            self.append("LD_LIBRARY_PATH", folder);
        }
    }

    /// A folder that is in `C_INCLUDE_PATH` counts as the system's even if `-I` names it too, and so comes
    /// after a project's own `-isystem`. It is not the real one, so that nvcc's `-I` keeps its rank.
    fn set_include_paths(&mut self) {
        let include = self.home.path().join("include");
        let is_rival = |folder: &PathBuf| {
            storage::home_around(folder).is_none() && folder.join("cuda_runtime.h").exists()
        };
        // Another CUDA on the user's own `CPATH` must still lose to the home.
        let has_rival = self.system().search_path("CPATH").iter().any(is_rival);
        let implicit = self.home.0.implicit(&include).filter(|_| !has_rival);
        self.prepend("CPATH", [implicit.clone().unwrap_or(include)]);
        for name in ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
            if implicit.is_some() || self.system().has_var(name) {
                self.prepend(name, implicit.clone());
            }
        }
    }

    /// Puts `ours` first in a path list, in place of the entries of any home.
    pub(super) fn prepend(&mut self, name: &'static str, ours: impl IntoIterator<Item = PathBuf>) {
        let system = self.system();
        let theirs = system.var(name).into_iter().flat_map(|list| system.split_paths(list));
        let is_ours =
            |entry: &Path| storage::home_around(entry).is_some() || storage::is_in_compiler(entry);
        let theirs = theirs.filter(|entry| !is_ours(Path::new(entry)));
        let list = system.join_paths(ours.into_iter().chain(theirs.map(PathBuf::from)));
        self.set(name, list);
    }

    pub(super) fn append(&mut self, name: &'static str, folder: &Path) {
        let list = self.changes.get(name).cloned().flatten().unwrap_or_default();
        if !self.system().split_paths(&list).any(|entry| entry == folder) {
            let list = self.system().join_paths([list.as_os_str(), folder.as_os_str()]);
            self.set(name, list);
        }
    }
}
