//! The lists of folders that shells, compilers, linkers and loaders search.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, Source, storage, vars};
use cudascout_home::host_compiler::msvc;

use super::Environment;

/// The folders in which programs are looked for when `PATH` is unset.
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
            // If `INCLUDE` or `LIB` is set, clang assumes a developer shell and stops looking for
            // Visual Studio, so Visual Studio's folders must be added too.
            return msvc::developer_folders(&system)
                .iter()
                .for_each(|(name, folder)| self.append(name, folder));
        }
        self.prepend(vars::CUDA_LIBRARY_PATH, [home.path().to_owned()]);
        self.set_include_paths();
        let implicit = home.implicit_mirror(&home.link_folder()).unwrap_or(home.link_folder());
        self.prepend("LIBRARY_PATH", [implicit].into_iter().chain(home.stub_folder()));
        self.prepend("PKG_CONFIG_PATH", [home.link_folder().join("pkgconfig")]);
        self.prepend("LD_LIBRARY_PATH", [home.load_folder()]);
        // The driver may be in a folder that the loader does not search, as on NixOS.
        let off_path_driver = self.driver().filter(|driver| driver.source() == Source::System);
        if let Some(folder) = off_path_driver.as_ref().and_then(|driver| driver.path().parent()) {
            self.append("LD_LIBRARY_PATH", folder);
        }
    }

    /// Puts the home's headers on the include path, after the project's own `-I` and `-isystem`.
    ///
    /// A folder in `C_INCLUDE_PATH` counts as a system folder even if `-I` names it too, which
    /// gives it that low rank. The variables list the `implicit` mirror of `include`, so that
    /// nvcc's own `-I` of the real folder keeps its rank.
    fn set_include_paths(&mut self) {
        let include = self.home.path().join("include");
        let is_other_cuda = |folder: &PathBuf| {
            storage::home_containing(folder).is_none() && folder.join("cuda_runtime.h").exists()
        };
        // If the user's `CPATH` has another CUDA, the home must come before it, so the home cannot
        // be ranked as a system folder.
        let has_other_cuda = self.system().search_path("CPATH").iter().any(is_other_cuda);
        let implicit = if has_other_cuda { None } else { self.home.0.implicit_mirror(&include) };
        self.prepend("CPATH", [implicit.clone().unwrap_or(include)]);
        for name in ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
            if implicit.is_some() || self.system().has_var(name) {
                self.prepend(name, implicit.clone());
            }
        }
    }

    /// Puts `folders` first in the search path `name`, and removes the entries that point into any
    /// home or into a gcc that cudascout installed.
    pub(super) fn prepend(
        &mut self,
        name: &'static str,
        folders: impl IntoIterator<Item = PathBuf>,
    ) {
        let system = self.system();
        let inherited = system.var(name).into_iter().flat_map(|list| system.split_paths(list));
        let is_from_cudascout = |entry: &Path| {
            storage::home_containing(entry).is_some() || storage::is_in_compiler(entry)
        };
        let inherited = inherited.filter(|entry| !is_from_cudascout(Path::new(entry)));
        let list = system.join_paths(folders.into_iter().chain(inherited.map(PathBuf::from)));
        self.set(name, list);
    }

    /// Adds `folder` to the end of a search path, unless it is there already. The path must have
    /// been set by [`Self::prepend`] first, or its inherited entries are lost.
    pub(super) fn append(&mut self, name: &'static str, folder: &Path) {
        let list = self.changes.get(name).cloned().flatten().unwrap_or_default();
        if !self.system().split_paths(&list).any(|entry| entry == folder) {
            let list = self.system().join_paths([list.as_os_str(), folder.as_os_str()]);
            self.set(name, list);
        }
    }
}
