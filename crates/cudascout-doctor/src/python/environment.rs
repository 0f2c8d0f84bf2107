//! Which tool owns an environment, as its files tell.

use std::fmt;
use std::path::{Path, PathBuf};

use cudascout_base::files;
use cudascout_engine::{VenvSettings, is_conda_environment};

/// The environment that is checked, and that fixes install into.
#[derive(Clone, Debug)]
pub struct PythonEnvironment {
    /// Its folder.
    pub prefix: PathBuf,
    /// What installs into it.
    pub manager: Manager,
}

/// The tool that owns an environment.
#[derive(Clone, Debug, PartialEq)]
pub enum Manager {
    /// A virtual environment with pip.
    Pip,
    /// One that uv made.
    Uv,
    /// That of the uv project in this folder.
    UvProject(PathBuf),
    /// A conda environment.
    Conda,
    /// The default environment of the pixi project in this folder.
    Pixi(PathBuf),
    /// A Python installation, and no environment.
    System {
        /// Whether pip refuses to install into it (PEP 668).
        is_locked: bool,
    },
}

impl PythonEnvironment {
    pub(crate) fn at(prefix: &Path) -> Self {
        // `uv run --with` puts a temporary environment over the real one, which is where fixes belong.
        let below = VenvSettings::read(prefix)
            .and_then(|venv| venv.get("extends-environment").map(PathBuf::from));
        let prefix = below.unwrap_or_else(|| prefix.to_owned());
        Self { manager: Manager::of(&prefix), prefix }
    }

    /// Whether it is an installation that all of a user's programs share.
    pub fn is_system(&self) -> bool {
        matches!(self.manager, Manager::System { .. })
    }

    pub(crate) fn interpreter(&self) -> PathBuf {
        let programs = ["bin/python3", "Scripts/python.exe", "python.exe"];
        let mut programs = programs.iter().map(|name| files::join(&self.prefix, name));
        programs.find(|program| program.exists()).unwrap_or("python3".into())
    }
}

impl Manager {
    pub(crate) fn of(prefix: &Path) -> Self {
        let project = |place: &str| {
            let folder = prefix.ancestors().nth(place.split('/').count())?;
            prefix.ends_with(place).then(|| folder.to_owned())
        };
        if is_conda_environment(prefix) {
            project(".pixi/envs/default").map_or(Self::Conda, Self::Pixi)
        } else if VenvSettings::read(prefix).is_some_and(|venv| venv.get("uv").is_some()) {
            let project = project(".venv").filter(|project| project.join("uv.lock").exists());
            project.map_or(Self::Uv, Self::UvProject)
        } else if VenvSettings::are_in(prefix) {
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

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pip => "pip",
            Self::Uv => "uv",
            Self::UvProject(_) => "uv-project",
            Self::Conda => "conda",
            Self::Pixi(_) => "pixi",
            Self::System { .. } => "system",
        })
    }
}
