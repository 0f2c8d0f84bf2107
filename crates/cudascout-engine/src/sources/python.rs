//! The folders that a Python interpreter imports from, worked out without starting it.

use std::path::{Component, Path, PathBuf};

use cudascout_base::{
    Error, Interpreter, Os, PathProblem, Reason, Result, Source, Step, System, Trail, Verdict,
    Version, Via, files, vars,
};

use super::VenvSettings;
use super::path_files::added_by_path_files;
use super::reads::Reads;
use crate::settings::Given;

pub(super) const READS: Reads = Reads {
    recorded: &[
        "PATH",
        "PYENV_VERSION",
        vars::VIRTUAL_ENV,
        vars::CONDA_PREFIX,
        vars::PYTHONPATH,
        vars::PYTHONNOUSERSITE,
        vars::PYTHONUSERBASE,
    ],
    live: &["APPDATA", "PYENV_DIR", "PWD"],
    ..Reads::NOTHING
};

/// A Python environment, and the folders that it imports packages from.
pub struct Python {
    pub prefix: PathBuf,
    /// The installation that a virtual environment was made from.
    pub base: Option<PathBuf>,
    /// The variable or program through which the environment was found.
    pub via: Via,
    /// Whether this is just the first Python on `PATH`, and was neither activated nor named by the
    /// user.
    pub is_only_on_path: bool,
    /// The package folders, such as `site-packages`, in `sys.path` order. Each is paired with the
    /// prefix that it belongs to.
    pub package_folders: Vec<(PathBuf, PathBuf)>,
}

impl Python {
    /// Returns the Python environment for an interpreter or folder that the request names.
    pub fn named(system: &System, named: &Given<PathBuf>) -> Result<Self> {
        let path = &named.value;
        let python = if path.is_dir() {
            let folder =
                path.parent().filter(|_| path.ends_with("bin") || path.ends_with("Scripts"));
            let mut python = Self::in_prefix(system, folder.unwrap_or(path), named.via.clone());
            if python.own_package_folders().next().is_none()
                && super::wheels::are_installed_in(path)
            {
                python.package_folders = vec![(path.clone(), path.clone())];
            }
            Some(python).filter(|python| python.own_package_folders().next().is_some())
        } else if path.is_file() {
            Self::of_program(system, path)
        } else {
            None
        };
        let problem = match path.metadata() {
            Ok(_) => "is neither a Python interpreter nor an environment".to_owned(),
            Err(error) => PathProblem::from(error).to_string(),
        };
        python.map(|python| Self { via: named.via.clone(), ..python }).ok_or_else(|| {
            Error::not_found(format!("{} ({}) {problem}", path.display(), named.via))
        })
    }

    /// Finds the Python to use when the request names none: the running interpreter, or else the
    /// activated environment, or else the first on `PATH`. The trail has any warnings.
    pub fn of_environment(system: &System) -> (Option<Self>, Trail) {
        let mut trail = Trail::default();
        if let Some(interpreter) = system.interpreter() {
            return (Some(Self::running(interpreter)), trail);
        }
        for name in [vars::VIRTUAL_ENV, vars::CONDA_PREFIX] {
            let Some(prefix) = system.path_var(name).filter(|path| path.is_absolute()) else {
                continue;
            };
            let python = Self::in_prefix(system, &prefix, Via::Variable(name));
            if python.own_package_folders().next().is_some() {
                return (Some(python), trail);
            }
            // Only a broken `VIRTUAL_ENV` gets a warning, since a conda environment need not have
            // Python.
            if name == vars::VIRTUAL_ENV {
                let reason =
                    Reason::BadVariable { name, problem: PathProblem::NotAPythonEnvironment };
                trail.push(Step::new(Verdict::Warning, Source::Wheels, reason).at(prefix));
            }
        }
        let programs = ["python3", "python"].into_iter().flat_map(|name| system.programs(name));
        let mut pythons = programs.filter_map(|program| Self::of_program(system, &program));
        let python = pythons.find(|python| !is_tool_environment(&python.prefix));
        (python.map(|python| Self { is_only_on_path: true, ..python }), trail)
    }

    pub fn in_prefix(system: &System, prefix: &Path, via: Via) -> Self {
        Self::with_version(system, prefix, None, via)
    }

    /// Returns the package folders that belong to this environment's own prefix, and not to its
    /// base or to the user.
    pub fn own_package_folders(&self) -> impl Iterator<Item = &Path> {
        let own = self.package_folders.iter().filter(|(_, prefix)| *prefix == self.prefix);
        own.map(|(site, _)| site.as_path())
    }

    fn running(Interpreter { prefix, base, path }: &Interpreter) -> Self {
        // Skip the standard library's folders, which hold no wheels and would only add noise to the
        // trail.
        let is_standard =
            |folder: &Path| folder.ends_with("lib-dynload") || folder.join("os.py").exists();
        let mut package_folders = Vec::new();
        for site in
            path.iter().filter(|site| site.is_absolute() && site.is_dir() && !is_standard(site))
        {
            let is_own = files::name_of(site).ends_with("-packages");
            let owner =
                [prefix, base].into_iter().find(|prefix| is_own && site.starts_with(prefix));
            package_folders.push((site.clone(), owner.unwrap_or(site).clone()));
        }
        let (prefix, base) = (prefix.clone(), Some(base.clone()));
        Self { prefix, base, via: Via::SysPath, is_only_on_path: false, package_folders }
    }

    fn of_program(system: &System, program: &Path) -> Option<Self> {
        let via = Via::Path(program.to_owned());
        let folder = program.parent()?;
        if folder.ends_with("shims") {
            return Some(Self::in_prefix(system, &pyenv_version(system, folder.parent()?)?, via));
        }
        // A virtual environment's interpreter is a symlink to the base Python, so check for
        // `pyvenv.cfg` before resolving it.
        if let Some(venv) = folder.ancestors().take(2).find(|at| VenvSettings::exist_in(at)) {
            return Some(Self::in_prefix(system, venv, via));
        }
        let real = system.real_path(program).ok()?;
        let (name, folder) = (files::name_of(&real), real.parent()?);
        let prefix = if folder.ends_with("bin") { folder.parent()? } else { folder };
        let version = Version::find_in(name).filter(|version| version.minor().is_some());
        let is_python = name.starts_with("python") || name.starts_with("pypy");
        is_python.then(|| Self::with_version(system, prefix, version, via))
    }

    fn with_version(system: &System, prefix: &Path, version: Option<Version>, via: Via) -> Self {
        let venv = VenvSettings::read(prefix);
        let setting = |key: &str| venv.as_ref()?.get(key);
        let home = setting("home").map(Path::new).filter(|home| home.is_absolute());
        let base =
            home.and_then(|home| if home.ends_with("bin") { home.parent() } else { Some(home) });
        let stated = setting("version").or(setting("version_info")).and_then(Version::find_in);
        let name = lib_folder_name(prefix, version.or(stated));

        let folders_below = |prefix: &Path| {
            let package_folders = site_folders(prefix, name.as_deref()).into_iter();
            package_folders.map(|site| (site, prefix.to_owned())).collect::<Vec<_>>()
        };
        let user = || {
            let version = version.or(stated).or_else(|| windows_version(prefix));
            user_site(system, name.as_deref(), version).map(|site| (site.clone(), site))
        };
        let sees_system =
            setting("include-system-site-packages").is_some_and(|v| v.eq_ignore_ascii_case("true"));
        let package_folders = match (&venv, sees_system) {
            (None, _) => user().into_iter().chain(folders_below(prefix)).collect(),
            (Some(_), false) => folders_below(prefix),
            (Some(_), true) => folders_below(prefix)
                .into_iter()
                .chain(user())
                .chain(base.into_iter().flat_map(folders_below))
                .collect(),
        };
        let base = base.map(Path::to_owned);
        Self {
            prefix: prefix.to_owned(),
            base,
            via,
            is_only_on_path: false,
            package_folders: with_path_files(package_folders),
        }
    }
}

/// Returns whether `uv tool`, `uvx` or pipx made this environment only to run a command. If it has
/// NVIDIA's wheels it does not count, since they were installed there to be used.
pub fn is_tool_environment(prefix: &Path) -> bool {
    let is_in_uvs_cache = |folder: &Path| {
        ["archive-v", "environments-v"]
            .iter()
            .any(|start| files::name_of(folder).starts_with(start))
    };
    let is_for_tool = prefix.ancestors().skip(1).take(3).any(is_in_uvs_cache)
        || ["uv-receipt.toml", "pipx_metadata.json"].iter().any(|file| prefix.join(file).exists());
    let package_folders = || site_folders(prefix, lib_folder_name(prefix, None).as_deref());
    is_for_tool && !package_folders().iter().any(|site| super::wheels::are_installed_in(site))
}

/// Adds the folders that `.pth` files name, if they hold installed packages. That leaves out
/// editable installs, whose folders have only source code.
fn with_path_files(package_folders: Vec<(PathBuf, PathBuf)>) -> Vec<(PathBuf, PathBuf)> {
    let has_packages = |folder: &Path| {
        files::names(folder, |name| name.ends_with(".dist-info"))
            .is_ok_and(|names| !names.is_empty())
    };
    let mut all = Vec::<(PathBuf, PathBuf)>::new();
    for (site, prefix) in package_folders {
        let added = added_by_path_files(&site).into_iter().map(|added| added.folder);
        let added = added.filter(|folder| has_packages(folder)).map(|folder| {
            let prefix = folder
                .ancestors()
                .find(|at| VenvSettings::exist_in(at))
                .unwrap_or(&folder)
                .to_owned();
            (folder, prefix)
        });
        for (site, prefix) in [(site, prefix)].into_iter().chain(added) {
            if all.iter().all(|(known, _)| *known != site) {
                all.push((site, prefix));
            }
        }
    }
    all
}

/// Returns the name of the interpreter's folder in `lib`, such as `python3.12`, `python3.13t` or
/// `pypy3.10`.
fn lib_folder_name(prefix: &Path, version: Option<Version>) -> Option<String> {
    let lib = prefix.join("lib");
    let usual = version.map(|version| format!("python{}", version.release()));
    usual.filter(|name| lib.join(name).is_dir()).or_else(|| {
        let is_python = |name: &str| name.starts_with("python3.") || name.starts_with("pypy3");
        let names = files::names(&lib, is_python).ok()?.into_iter();
        let is_ours =
            |name: &String| version.is_none_or(|v| Version::find_in(name) == Some(v.release()));
        names.filter(is_ours).max_by_key(|name| Version::find_in(name))
    })
}

fn site_folders(prefix: &Path, name: Option<&str>) -> Vec<PathBuf> {
    // Debian and Fedora put the packages that pip installs below `local`.
    const UNIX: [&str; 7] = [
        "local/lib/{}/dist-packages",
        "local/lib64/{}/site-packages",
        "local/lib/{}/site-packages",
        "lib/{}/site-packages",
        "lib64/{}/site-packages",
        "lib/python3/dist-packages",
        "lib/{}/dist-packages",
    ];
    let unix = name.into_iter().flat_map(|name| UNIX.map(|folder| folder.replace("{}", name)));
    let folders = unix.chain(["Lib/site-packages".to_owned()]);
    // In a virtual environment, `lib64` is a symlink to `lib`.
    let folders =
        folders.filter(|folder| !folder.starts_with("lib64") || !prefix.join("lib64").is_symlink());
    folders.map(|folder| files::join(prefix, &folder)).filter(|folder| folder.is_dir()).collect()
}

/// Returns the version of a Python on Windows, from the name of a DLL such as `python312.dll`.
fn windows_version(prefix: &Path) -> Option<Version> {
    let minor = |name: &str| name.strip_prefix("python3")?.strip_suffix(".dll")?.parse().ok();
    let dlls = files::names(prefix, |name| minor(name).is_some()).ok()?;
    Some(Version::new(&[3, minor(dlls.first()?)?]))
}

fn user_site(system: &System, name: Option<&str>, version: Option<Version>) -> Option<PathBuf> {
    if system.var(vars::PYTHONNOUSERSITE).is_some() {
        return None;
    }
    let base = system.path_var(vars::PYTHONUSERBASE);
    let site = match system.host().os() {
        Os::Linux => base.or_else(|| Some(system.home()?.join(".local")))?.join("lib").join(name?),
        _ => (base.or_else(|| Some(system.path_var("APPDATA")?.join("Python")))?)
            .join(format!("Python3{}", version?.minor()?)),
    };
    Some(site.join("site-packages")).filter(|site| site.is_absolute())
}

/// Returns the prefix of the Python that pyenv's shims would run, or `None` if they would run the
/// system's Python.
fn pyenv_version(system: &System, pyenv: &Path) -> Option<PathBuf> {
    let read = |file: PathBuf| files::read_text(&file);
    let local = || {
        let folder = system.path_var("PYENV_DIR").or_else(|| system.path_var("PWD"))?;
        folder.ancestors().find_map(|folder| read(folder.join(".python-version")))
    };
    let names =
        system.text_var("PYENV_VERSION").or_else(local).or_else(|| read(pyenv.join("version")))?;
    let lines = names.lines().filter(|line| !line.starts_with('#'));
    let name = lines.flat_map(|line| line.split([':', ' '])).find(|name| !name.is_empty())?;
    // A project's `.python-version` may choose one of the user's pyenv versions, but must not be
    // able to name an arbitrary folder.
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    let versions = pyenv.join("versions");
    let newest = || files::versioned(&versions, &format!("{name}.")).into_iter().next();
    Some(versions.join(name)).filter(|exact| exact.is_dir()).or_else(|| Some(newest()?.0))
}
