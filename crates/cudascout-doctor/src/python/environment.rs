//! Works out from a Python environment's files which tool manages it.

use std::fmt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use cudascout_base::{System, Version, files};
use cudascout_engine::{VenvSettings, is_conda_environment};
use sha2::{Digest, Sha256};

/// The environment that is checked, and that fixes install into.
#[derive(Clone, Debug)]
pub struct PythonEnvironment {
    /// The environment's folder.
    pub prefix: PathBuf,
    /// The tool that installs packages into the environment.
    pub manager: Manager,
    /// The Python version, if the environment's files show it.
    pub version: Option<Version>,
    /// The folder of the active environment. It is `prefix`, unless `uv run --with` has layered a
    /// temporary environment over `prefix`.
    active_prefix: PathBuf,
}

/// The tool that manages a Python environment.
#[derive(Clone, Debug, PartialEq)]
pub enum Manager {
    /// A virtual environment with pip.
    Pip,
    /// A virtual environment that uv made, outside any project.
    Uv,
    /// The environment of the uv project in this folder.
    UvProject(PathBuf),
    /// A conda environment.
    Conda,
    /// An environment of the pixi project in this folder.
    Pixi(PathBuf),
    /// The environment of the Poetry project in this folder.
    Poetry(PathBuf),
    /// A system-wide Python installation, not an environment.
    System {
        /// Whether the installation is externally managed (PEP 668), so that pip refuses to change
        /// it.
        is_locked: bool,
    },
}

impl PythonEnvironment {
    /// Describes the environment at `prefix`. `sites` are the folders that it imports from.
    pub(crate) fn at(prefix: &Path, sites: &[PathBuf], system: &System) -> Self {
        // `uv run --with` puts a temporary environment over the real one, which is where fixes
        // belong.
        let base_prefix = VenvSettings::read(prefix)
            .and_then(|venv| venv.get("extends-environment").map(PathBuf::from));
        let active_prefix = prefix.to_owned();
        let prefix = base_prefix.unwrap_or_else(|| prefix.to_owned());
        // The folder above `site-packages` has a name such as `python3.12`.
        let own_sites = sites.iter().filter(|site| site.starts_with(&prefix));
        let by_folder = own_sites
            .filter_map(|site| Version::find_in(files::name_of(site.parent()?)))
            .find(|version| version.minor().is_some());
        let stated = || {
            let venv = VenvSettings::read(&prefix)?;
            Version::find_in(venv.get("version").or(venv.get("version_info"))?)
        };
        Self {
            manager: uv_project_by_variable(&prefix, system)
                .map_or_else(|| Manager::of(&prefix), Manager::UvProject),
            version: by_folder.or_else(stated),
            prefix,
            active_prefix,
        }
    }

    /// Returns whether this is a system-wide Python installation, not an environment.
    pub fn is_system(&self) -> bool {
        matches!(self.manager, Manager::System { .. })
    }

    /// Returns the interpreter whose pip installs into the environment.
    pub(crate) fn interpreter(&self) -> PathBuf {
        interpreter_in(&self.prefix).unwrap_or("python3".into())
    }

    /// Returns the interpreter that sees all packages, including any from `uv run --with`.
    pub(crate) fn active_interpreter(&self) -> Option<PathBuf> {
        interpreter_in(&self.active_prefix)
    }
}

fn interpreter_in(prefix: &Path) -> Option<PathBuf> {
    let programs = ["bin/python3", "Scripts/python.exe", "python.exe"];
    programs.iter().map(|name| files::join(prefix, name)).find(|program| program.exists())
}

impl Manager {
    /// Returns the folder of the project whose manifest says what the environment holds, if any.
    pub(crate) fn project(&self) -> Option<&Path> {
        match self {
            Self::UvProject(folder) | Self::Pixi(folder) | Self::Poetry(folder) => Some(folder),
            _ => None,
        }
    }

    pub(crate) fn of(prefix: &Path) -> Self {
        let project = |relative_path: &str| {
            let folder = prefix.ancestors().nth(relative_path.split('/').count())?;
            prefix.ends_with(relative_path).then(|| folder.to_owned())
        };
        if is_conda_environment(prefix) {
            project(&format!(".pixi/envs/{}", files::name_of(prefix)))
                .map_or(Self::Conda, Self::Pixi)
        } else if let Some(project) = poetry_project(prefix) {
            Self::Poetry(project)
        } else if let Some(project) =
            project(".venv").filter(|project| project.join("uv.lock").exists())
        {
            Self::UvProject(project)
        } else if VenvSettings::read(prefix).is_some_and(|venv| venv.get("uv").is_some()) {
            Self::Uv
        } else if VenvSettings::exist_in(prefix) {
            Self::Pip
        } else {
            let lib = prefix.join("lib");
            let pythons =
                files::names(&lib, |name| name.starts_with("python3")).unwrap_or_default();
            let is_locked =
                pythons.iter().any(|python| lib.join(python).join("EXTERNALLY-MANAGED").exists());
            Self::System { is_locked }
        }
    }
}

/// Returns the uv project around the current directory, if `UV_PROJECT_ENVIRONMENT` makes `prefix`
/// its environment.
fn uv_project_by_variable(prefix: &Path, system: &System) -> Option<PathBuf> {
    let (named, here) = (system.var("UV_PROJECT_ENVIRONMENT")?, std::env::current_dir().ok()?);
    let project = here.ancestors().find(|folder| folder.join("uv.lock").exists())?;
    (files::real_or_same(&project.join(named)) == files::real_or_same(prefix))
        .then(|| project.to_owned())
}

/// Returns the Poetry project that the environment at `prefix` belongs to, if any.
///
/// Poetry keeps an environment in the project's `.venv`, or in its cache under a name with a hash
/// of the project's path. That hash is compared with those of the current directory and its
/// ancestors.
fn poetry_project(prefix: &Path) -> Option<PathBuf> {
    let is_poetry_project =
        |folder: &&Path| folder.join("poetry.lock").exists() && !folder.join("uv.lock").exists();
    if prefix.ends_with(".venv") {
        return prefix.parent().filter(is_poetry_project).map(Path::to_owned);
    }
    let is_in_name = |folder: &&Path| {
        let hash = URL_SAFE.encode(Sha256::digest(folder.as_os_str().as_encoded_bytes()));
        files::name_of(prefix).contains(&format!("-{}-py", &hash[..8]))
    };
    std::env::current_dir()
        .ok()?
        .ancestors()
        .find(is_in_name)
        .filter(is_poetry_project)
        .map(Path::to_owned)
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pip => "pip",
            Self::Uv => "uv",
            Self::UvProject(_) => "uv-project",
            Self::Conda => "conda",
            Self::Pixi(_) => "pixi",
            Self::Poetry(_) => "poetry",
            Self::System { .. } => "system",
        })
    }
}
