//! `attach` and `detach`: the files that make a Python environment use a toolkit, however Python is
//! started.
//!
//! The files are a `.pth` file and a small package in `site-packages`. Each ends with its own
//! checksum, so a file that the user has edited is recognised and never lost.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use cudascout_base::{Context, Error, Result, System, storage, vars};
use cudascout_engine::{Lock, Project};
use cudascout_home::wheel_caches::WHEEL_CACHES;
use cudascout_store::disk;

use crate::sealed;
use crate::set_aside::SetAside;

const PACKAGE: &str = "_cudascout_attached";
const HOOK: &str = "cudascout-attached.pth";
const SETTINGS: &str = "settings";
const MODULES: [(&str, &str); 2] =
    [("__init__.py", include_str!("__init__.py")), ("on_demand.py", include_str!("on_demand.py"))];

/// The variables that are lists of folders, such as `PATH`. An attached Python adds the toolkit's
/// folders to them, and the user's own entries stay.
const SEARCH_PATHS: [&str; 9] = [
    "PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "INCLUDE",
    "LIB",
    vars::CUDA_LIBRARY_PATH,
];
/// The variables that `cudascout run` sets, but a Python set up by `cudascout attach` does not.
/// `LD_LIBRARY_PATH` would make a subprocess load the toolkit's libraries instead of a package's
/// own. The `CUDASCOUT_` options would tie a `cudascout` in a notebook's terminal to this project.
const LEFT_OUT: [&str; 6] =
    ["LD_LIBRARY_PATH", vars::PROJECT, vars::PYTHON, vars::CUDA, vars::NEED, vars::TOOLKIT];

/// The only variables passed to `cudascout attach` when Python runs it again, after the packages or
/// the project have changed. They keep the values that they had at the first `attach`.
const REATTACH_VARIABLES: [&str; 10] = [
    "PATH",
    "HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "LOCALAPPDATA",
    "SystemRoot",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    vars::DIR,
];

/// The libraries to load before a Python module is imported.
pub struct Preload {
    /// The module's name, such as `ctranslate2`.
    pub module: String,
    /// The libraries in load order: each comes after its dependencies.
    pub libraries: Vec<PathBuf>,
}

/// What a Python environment does at start-up once `cudascout attach` has set it up.
pub struct StartupConfig<'a> {
    /// The environment variables that `cudascout run` would set.
    pub variables: Vec<(&'a str, &'a OsStr)>,
    /// The libraries to load before particular imports.
    pub preloads: &'a [Preload],
    /// The `cudascout attach` command line that Python runs again after the packages or the project
    /// have changed.
    pub command: Vec<OsString>,
    /// The project's folder, if there is a project.
    pub project: Option<&'a Path>,
}

/// The files that `attach` writes in one `site-packages` folder. They need not exist.
pub struct Attachment {
    site: PathBuf,
}

impl Attachment {
    /// Returns the attachment of the `site-packages` folder `site`.
    pub fn in_site(site: &Path) -> Self {
        Self { site: site.to_owned() }
    }

    /// Returns the path of the `.pth` file, which makes Python import the attachment at start-up.
    pub fn hook(&self) -> PathBuf {
        self.site.join(HOOK)
    }

    /// Writes the attachment's files, except any that the user has edited. Returns the paths of the
    /// edited files.
    pub fn write(&self, setup: &StartupConfig<'_>, system: &System) -> Result<Vec<PathBuf>> {
        let StartupConfig { variables, preloads, command, project } = setup;
        let mut triples = Vec::from_iter(
            variables.iter().flat_map(|(name, value)| settings_for(name, value, system)),
        );
        for Preload { module, libraries } in *preloads {
            triples.extend(
                libraries.iter().map(|library| ("preload", module.as_str(), library.as_os_str())),
            );
        }
        triples.extend(command.iter().map(|arg| ("command", "", arg.as_os_str())));
        let request = variables.iter().copied().filter(|(name, _)| *name == vars::REQUEST);
        let reattach_variables = REATTACH_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, system.var(name)?)))
            .chain(request);
        triples.extend(reattach_variables.map(|(name, value)| ("command-variable", name, value)));
        let project_files = project
            .iter()
            .flat_map(|folder| [Project::FILE, Lock::FILE].map(|name| folder.join(name)));
        // Attaching fails while a new lock is not installed. Watching the folder of locked toolkits
        // makes Python try again after the install.
        let installed = project.and_then(|_| storage::locked_toolkits(system).ok());
        let watched = Vec::from_iter(project_files.chain(installed).chain([self.site.clone()]));
        triples.push(("site", "", self.site.as_os_str()));
        triples.extend(watched.iter().map(|path| ("watch", "", path.as_os_str())));

        let mut settings = String::new();
        for (kind, name, value) in triples {
            let text = value.to_str().ok_or_else(|| {
                Error::unsupported(format!("attach cannot store {value:?}: it is not UTF-8"))
            })?;
            settings += &format!("{kind}\0{name}\0{text}\0");
        }

        let (package, hook) = (self.site.join(PACKAGE), format!("import {PACKAGE}\n"));
        let modules = MODULES.map(|(name, code)| (package.join(name), code));
        let mut edited = Vec::new();
        disk::create_folder(&package)?;
        // The `.pth` file is written last, so that Python never finds it without the package.
        for (file, text) in
            modules.into_iter().chain([(package.join(SETTINGS), &*settings), (self.hook(), &*hook)])
        {
            match sealed::read(&file) {
                Some((_, false)) => edited.push(file),
                Some((old, true)) if old == text => {}
                _ => sealed::write(&file, text)?,
            }
        }
        // Python compares this time with those of the watched paths, to detect a change.
        let times = watched.iter().filter_map(|path| path.metadata().ok()?.modified().ok());
        let changed_at = times.max().unwrap_or(UNIX_EPOCH);
        disk::set_modified(&package.join(SETTINGS), changed_at).map(|()| edited)
    }

    /// Returns whether the attached Python preloads `library` for some module.
    pub fn preloads(&self, library: &Path) -> bool {
        self.settings().split('\0').any(|field| Path::new(field) == library)
    }

    /// Returns `system` with the variables that an attached Python sets at start-up.
    pub fn applied_to(&self, mut system: System) -> System {
        let request = system.var(vars::REQUEST);
        if request.is_some() && request != system.var(vars::ATTACHED) {
            // Under `cudascout run`, the attachment changes nothing.
            return system;
        }
        let settings = self.settings();
        for triple in Vec::from_iter(settings.split('\0')).chunks_exact(3) {
            let (kind, name, value) = (triple[0], triple[1], OsStr::new(triple[2]));
            let new = match kind {
                "set" => value.to_owned(),
                "default" if !system.has_var(name) => value.to_owned(),
                "prepend" => system.join_paths([vec![value], system.entries(name)].concat()),
                "append" => system.join_paths([system.entries(name), vec![value]].concat()),
                _ => continue,
            };
            system = system.with_var(name, new);
        }
        system
    }

    /// Returns the text of the settings file, or an empty string if the environment is not
    /// attached.
    fn settings(&self) -> String {
        if !self.hook().exists() {
            return String::new();
        }
        sealed::read(&self.site.join(PACKAGE).join(SETTINGS))
            .map(|(text, _)| text)
            .unwrap_or_default()
    }

    /// Removes the attachment's files, and returns whether there were any. Files that the user
    /// edited or added are first copied to `set_aside`.
    pub fn remove(&self, set_aside: &mut SetAside) -> Result<bool> {
        let package = self.site.join(PACKAGE);
        let attached_files = [disk::walk(&self.hook()), disk::walk(&package)].concat();
        for (file, _) in &attached_files {
            let is_bytecode = file.parent() == Some(&package.join("__pycache__"))
                && file.extension().is_some_and(|extension| extension == "pyc");
            if !is_bytecode && !sealed::read(file).is_some_and(|(_, is_as_written)| is_as_written) {
                set_aside.copy(file, &self.site)?;
            }
            fs::remove_file(file).cannot("remove", file)?;
        }
        disk::remove(&package).map(|()| !attached_files.is_empty())
    }
}

/// Returns the `(kind, name, value)` settings that make Python apply one variable at start-up. The
/// kind is `set`, `prepend`, `append`, or `default` for a value that yields to the user's.
fn settings_for<'a>(
    name: &'a str,
    value: &'a OsStr,
    system: &System,
) -> Vec<(&'static str, &'a str, &'a OsStr)> {
    if LEFT_OUT.contains(&name) {
        Vec::new()
    } else if SEARCH_PATHS.contains(&name) {
        let kind_of = |entry: &OsStr| match Path::new(entry) {
            folder if storage::home_containing(folder).is_some() => Some("prepend"),
            folder => storage::is_in_compiler(folder).then_some("append"),
        };
        let mut settings = Vec::from_iter(
            system.split_paths(value).filter_map(|entry| Some((kind_of(entry)?, name, entry))),
        );
        settings.reverse();
        settings
    } else if name == vars::REQUEST {
        vec![("set", name, value), ("set", vars::ATTACHED, value)]
    } else if vars::ROOTS.contains(&name)
        || vars::COMPILERS.contains(&name)
        || WHEEL_CACHES.iter().any(|cache| cache.variable == name)
    {
        vec![("set", name, value)]
    } else {
        vec![("default", name, value)]
    }
}
