//! `attach` and `detach`: the files that make a Python environment see a toolkit, however it is started.
//!
//! They are a `.pth` file and a small package. Each is sealed, so that one which the user has edited is never lost.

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

/// Lists of folders, in which the user's own entries stay.
const LISTS: [&str; 9] = [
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
/// `LD_LIBRARY_PATH` would make a child process load the toolkit's libraries in place of a package's own. The variables
/// of our options would hold a `cudascout` in a notebook's terminal to this project.
const LEFT_OUT: [&str; 6] =
    ["LD_LIBRARY_PATH", vars::PROJECT, vars::PYTHON, vars::CUDA, vars::NEED, vars::TOOLKIT];

/// The command that attaches anew gets these as they were at first, and no others.
const FOR_COMMAND: [&str; 10] = [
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

/// The libraries to load before a module is imported.
pub struct Preload {
    /// Such as `ctranslate2`.
    pub module: String,
    /// Each comes after those that it needs.
    pub libraries: Vec<PathBuf>,
}

/// What an attached Python does as it starts.
pub struct Setup<'a> {
    /// Those that `cudascout run` would set.
    pub variables: Vec<(&'a str, &'a OsStr)>,
    /// What to load, and when.
    pub preloads: &'a [Preload],
    /// It attaches anew, after a change to the packages or to the project.
    pub command: Vec<OsString>,
    /// The project's folder.
    pub project: Option<&'a Path>,
}

/// The files of `attach` in one `site-packages`, which need not be there.
pub struct Attachment {
    site: PathBuf,
}

impl Attachment {
    /// Those in this folder.
    pub fn in_site(site: &Path) -> Self {
        Self { site: site.to_owned() }
    }

    /// The file that makes Python load the others.
    pub fn hook(&self) -> PathBuf {
        self.site.join(HOOK)
    }

    /// Writes them. Gives the files that the user has edited, which stay as they are.
    pub fn write(&self, setup: &Setup<'_>, system: &System) -> Result<Vec<PathBuf>> {
        let Setup { variables, preloads, command, project } = setup;
        let mut triples = Vec::from_iter(
            variables.iter().flat_map(|(name, value)| settings_for(name, value, system)),
        );
        for Preload { module, libraries } in *preloads {
            triples.extend(
                libraries.iter().map(|library| ("preload", module.as_str(), library.as_os_str())),
            );
        }
        triples.extend(command.iter().map(|word| ("command", "", word.as_os_str())));
        let request = variables.iter().copied().filter(|(name, _)| *name == vars::REQUEST);
        let for_command = FOR_COMMAND
            .into_iter()
            .filter_map(|name| Some((name, system.var(name)?)))
            .chain(request);
        triples.extend(for_command.map(|(name, value)| ("command-variable", name, value)));
        let of_project = project
            .iter()
            .flat_map(|folder| [Project::FILE, Lock::FILE].map(|name| folder.join(name)));
        // If a new lock is not installed yet, attaching fails, and must be tried again once it is.
        let installed = project.and_then(|_| storage::locked_toolkits(system).ok());
        let watched = Vec::from_iter(of_project.chain(installed).chain([self.site.clone()]));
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
        // The hook goes last, so that Python never finds it without the rest.
        for (file, text) in
            modules.into_iter().chain([(package.join(SETTINGS), &*settings), (self.hook(), &*hook)])
        {
            match sealed::read(&file) {
                Some((_, false)) => edited.push(file),
                Some((old, true)) if old == text => {}
                _ => sealed::write(&file, text)?,
            }
        }
        let times = watched.iter().filter_map(|path| path.metadata().ok()?.modified().ok());
        let changed_at = times.max().unwrap_or(UNIX_EPOCH);
        disk::set_time(&package.join(SETTINGS), changed_at).map(|()| edited)
    }

    /// Whether it loads a library before some module.
    pub fn preloads(&self, library: &Path) -> bool {
        self.settings().split('\0').any(|field| Path::new(field) == library)
    }

    /// The variables of `system` as an attached Python changes them when it starts.
    pub fn applied_to(&self, mut system: System) -> System {
        let request = system.var(vars::REQUEST);
        if request.is_some() && request != system.var(vars::ATTACHED) {
            // Under `cudascout run`, it stands back.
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

    /// There are none unless the environment is attached.
    fn settings(&self) -> String {
        let settings =
            sealed::read(&self.site.join(PACKAGE).join(SETTINGS)).filter(|_| self.hook().exists());
        settings.map(|(text, _)| text).unwrap_or_default()
    }

    /// Removes them, and gives whether there were any. Any file of the user's among them goes to `set_aside`.
    pub fn remove(&self, set_aside: &mut SetAside) -> Result<bool> {
        let package = self.site.join(PACKAGE);
        let all = [disk::walk(&self.hook()), disk::walk(&package)].concat();
        for (file, _) in &all {
            let is_bytecode = file.parent() == Some(&package.join("__pycache__"))
                && file.extension().is_some_and(|end| end == "pyc");
            if !is_bytecode && !sealed::read(file).is_some_and(|(_, is_as_written)| is_as_written) {
                set_aside.copy(file, &self.site)?;
            }
            fs::remove_file(file).cannot("remove", file)?;
        }
        disk::remove(&package).map(|()| !all.is_empty())
    }
}

/// What Python is to do about one variable, whatever its value is by then.
fn settings_for<'a>(
    name: &'a str,
    value: &'a OsStr,
    system: &System,
) -> Vec<(&'static str, &'a str, &'a OsStr)> {
    if LEFT_OUT.contains(&name) {
        Vec::new()
    } else if LISTS.contains(&name) {
        let kind_of = |entry: &OsStr| match Path::new(entry) {
            folder if storage::home_around(folder).is_some() => Some("prepend"),
            folder => storage::is_in_compiler(folder).then_some("append"),
        };
        let mut ours = Vec::from_iter(
            system.split_paths(value).filter_map(|entry| Some((kind_of(entry)?, name, entry))),
        );
        ours.reverse();
        ours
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
