//! Chooses which of a call's folders get fixed names such as `/cudascout/project`, and which names.

use std::path::{Path, PathBuf};

use cudascout_base::{System, files, storage, vars};

use super::{FixedNames, NamedFolder, throwaway};
use crate::call::{Call, Role};

/// The parent of the fixed folder names, such as `/cudascout/project`, that the compiler records in
/// place of real paths. It need not exist on disk.
const TOP: &str = "/cudascout";
/// Folders whose paths are never replaced with a name such as `/cudascout/project` in the
/// compiler's output. They are the same on every machine, and contain the host compiler's own
/// headers.
const SYSTEM_FOLDERS: [&str; 3] = ["/", "/usr", "/usr/local"];

const PROJECT: &str = "project";
const TOOLKIT: &str = "cuda";
const PYTHON: &str = "python";
/// The name below `/cudascout` for the installation of Python that a virtual environment was made
/// from.
const BASE_PYTHON: &str = "base-python";
/// The name below `/cudascout` for a dependency that Cargo has unpacked below the user's home
/// folder.
const CRATE: &str = "crate";

/// Decides which fixed name, such as `/cudascout/project`, the compiler records in place of a
/// folder's real path, if any.
struct Chooser<'a> {
    /// The project's real path. It is set only under `--portable`.
    project: Option<PathBuf>,
    toolkits: &'a [String],
    system: &'a System,
}

impl FixedNames {
    /// Chooses the fixed names for a call. `toolkits` and `folders` are the absolute paths of its
    /// CUDA toolkits and of the other folders that it uses.
    pub fn choose(toolkits: &[String], folders: &[String], call: &Call, system: &System) -> Self {
        let is_portable = system.is_on(vars::PORTABLE);
        let maps = call.flags.iter().filter(|flag| flag.role == Role::PrefixMap);
        let build_prefix_maps = maps.map(|flag| {
            (flag.name.clone(), flag.value.split('=').next().unwrap_or_default().to_owned())
        });
        let mut names = Self {
            folders: Vec::new(),
            is_portable,
            build_prefix_maps: build_prefix_maps.collect(),
        };
        if system.bool_var(vars::PORTABLE) == Some(false) {
            return names;
        }
        let project = is_portable.then(|| {
            let stated = system.path_var(vars::PORTABLE_ROOT);
            files::real_or_same(
                &stated.unwrap_or_else(|| find_project_folder(Path::new("."), system)),
            )
        });
        let chooser = Chooser { project, toolkits, system };
        // The first toolkit may be a home, a folder of links that cudascout generates. The real
        // toolkit behind it is named last, since its path seldom appears in the output.
        for path in toolkits.iter().take(1).chain(folders).chain(toolkits) {
            // Only the part of a path before the first `..` is certain to contain the files.
            let start = path.split("/../").next().unwrap_or(path).trim_end_matches("/..");
            let mut around = Path::new(start).ancestors();
            if let Some((folder, kind)) = around.find_map(|at| Some((at, chooser.kind_of(at)?))) {
                names.add(folder, kind);
            }
        }
        names
    }

    /// Returns whether a path is in a Python environment or a toolkit that has a fixed name.
    pub fn is_installed(&self, path: &str) -> bool {
        let prefixes = [TOOLKIT, PYTHON, BASE_PYTHON, throwaway::BUILD_ENVIRONMENT]
            .map(|kind| format!("{TOP}/{kind}"));
        self.fixed(path).is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    /// Gives `folder` the name `/cudascout/KIND`. A second folder of the same kind gets a number,
    /// as in `python2`.
    fn add(&mut self, folder: &Path, kind: &str) {
        let Some(real) = folder.to_str().map(|path| path.trim_end_matches('/')) else { return };
        // `-ffile-prefix-map=OLD=NEW` cannot have `=` in `OLD`, and a line marker would escape the
        // other characters.
        let can_be_mapped = !real.contains(|c: char| "=\"\\".contains(c) || c.is_control());
        if !can_be_mapped || self.real_folders().any(|known| known == real) {
            return;
        }
        // The `CUDA_HOME` that `--cache` generates has the same files as the one without `--cache`,
        // so both get one name.
        let canonical = |path: &str| {
            let is_home = storage::home_containing(path.as_ref()).is_some();
            let plain = if is_home { path.strip_suffix(storage::CACHED_HOME) } else { None };
            files::real_or_same(plain.unwrap_or(path).as_ref())
        };
        let same = self.folders.iter().find(|known| canonical(&known.real) == canonical(real));
        let numbered = (2..).map(|number| format!("{TOP}/{kind}{number}"));
        let mut names = [format!("{TOP}/{kind}")].into_iter().chain(numbered);
        let free = names.find(|name| self.folders.iter().all(|known| known.name != *name));
        let name = same.map(|known| known.name.clone()).or(free).unwrap_or_default();
        self.folders.push(NamedFolder { real: real.to_owned(), name });
    }
}

impl Chooser<'_> {
    fn kind_of(&self, folder: &Path) -> Option<&'static str> {
        if let Some(kind) = throwaway::kind_of(folder, self.system) {
            return Some(kind);
        }
        let project = self.project.as_ref()?;
        if SYSTEM_FOLDERS.iter().any(|known| folder == Path::new(known)) {
            None
        } else if files::real_or_same(folder) == *project {
            Some(PROJECT)
        } else if ["pyvenv.cfg", "conda-meta/history"].iter().any(|sign| folder.join(sign).exists())
        {
            Some(PYTHON)
        } else if self.toolkits.iter().any(|toolkit| folder == Path::new(toolkit)) {
            Some(TOOLKIT)
        } else if folder.join("bin/python3").exists() && folder.join("include").is_dir() {
            Some(BASE_PYTHON)
        } else if folder.join(".cargo-ok").exists() {
            Some(CRATE)
        } else {
            None
        }
    }
}

/// Returns the project's folder: the one with `cudascout.toml` if that is known, else the git
/// worktree that contains `start`, else `start` itself.
pub fn find_project_folder(start: &Path, system: &System) -> PathBuf {
    let start = files::absolute(start);
    let worktree = || start.ancestors().find(|folder| folder.join(".git").exists());
    system.path_var(vars::PROJECT).unwrap_or_else(|| worktree().unwrap_or(&start).to_owned())
}

#[cfg(all(test, unix))]
mod tests {
    use cudascout_testkit::{Machine, scratch, write};

    use super::*;

    fn shown(system: &System, toolkits: &[String], paths: &[String]) -> Vec<String> {
        let names = FixedNames::choose(toolkits, paths, &Call::default(), system);
        paths.iter().map(|path| names.fixed_or_same(path).into_owned()).collect()
    }

    #[test]
    fn a_portable_build_names_the_project_python_the_toolkit_and_cargos_dependencies() {
        let scratch = scratch();
        let at = |path: &str| scratch.path().join(path).display().to_string();
        for file in ["app/.venv/pyvenv.cfg", "conda/conda-meta/history", "kernels-1.0/.cargo-ok"] {
            write(at(file), "");
        }
        let system = Machine::linux().system().with_var(vars::PORTABLE, "1");
        let system = system.with_var(vars::PORTABLE_ROOT, at("app"));
        let toolkits = ["homes-v1/h", "homes-v1/h-cached"].map(at);
        let paths = [
            "app/src",
            "app/.venv/include",
            "conda/include",
            "homes-v1/h-cached/include",
            "kernels-1.0/src",
        ];
        assert_eq!(
            shown(&system, &toolkits, &paths.map(at)),
            ["project/src", "python/include", "python2/include", "cuda/include", "crate/src"]
                .map(|name| format!("/cudascout/{name}"))
        );
    }
}
