//! `cargo xtask wheels`: `bundle` and `why` on real wheels, against what installing them shows.

mod bundled;
mod published;

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::fixtures::{self, PATHFINDER_ALONE, UV};
use cudascout_testkit::{Run, TempDir, files_below, online_command};

pub use self::bundled::{Builder, Cuda, Project};
use crate::{Result, release_binary};

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the cases whose names contain one of these [default: all]
    filters: Vec<String>,
    /// Test this build of cudascout [default: a new release build]
    #[arg(long)]
    program: Option<PathBuf>,
}

pub fn run(Arguments { filters, program }: &Arguments) -> Result {
    let cudascout = program.clone().map_or_else(release_binary, Ok)?;
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let wrong =
        [bundled::run(&cudascout, is_wanted)?, published::run(&cudascout, is_wanted)?].concat();
    if wrong.is_empty() { Ok(()) } else { Err(format!("wrong for {}", wrong.join(", ")).into()) }
}

/// Returns a wheel from PyPI, such as `torch==2.16.0`. The first call downloads it.
pub fn download(requirement: &str) -> PathBuf {
    let folder = fixtures::once(&format!("wheel-{requirement}"), requirement, |folder| {
        let mut pip = Command::new(PATHFINDER_ALONE.python());
        pip.args(["-m", "pip", "download", "--no-deps", "--only-binary=:all:", requirement]);
        Run::ok(pip.arg("--dest").arg(folder));
    });
    wheel_in(&folder)
}

fn wheel_in(folder: &Path) -> PathBuf {
    let is_wheel = |file: &PathBuf| file.extension().is_some_and(|end| end == "whl");
    files_below(folder).into_iter().find(is_wheel).expect("a wheel was written there")
}

#[derive(Clone, Copy, Debug)]
enum Installer {
    Pip,
    Uv,
}

/// A new virtual environment with one wheel and its requirements.
struct Environment(TempDir);

impl Environment {
    fn with(wheel: &Path, installer: Installer) -> Result<Self> {
        // Beside uv's cache, so that uv can link its files.
        let environment = Self(TempDir::new_in(fixtures::folder())?);
        let uv = || {
            let mut uv = online_command(UV.prefix().join("bin/uv"));
            uv.env("UV_CACHE_DIR", fixtures::folder().join("stacks-cache"));
            uv
        };
        Run::ok(uv().args(["venv", "--python", "3.11"]).arg(environment.0.path()));
        let mut install = match installer {
            Installer::Pip => {
                let mut pip = online_command(PATHFINDER_ALONE.python());
                pip.args(["-m", "pip", "--python"]).arg(environment.python());
                pip.args(["install", "--no-compile"]);
                pip
            }
            Installer::Uv => {
                let mut uv = uv();
                uv.args(["pip", "install", "--python"]).arg(environment.python());
                uv
            }
        };
        Run::ok(install.arg(wheel));
        Ok(environment)
    }

    fn python(&self) -> PathBuf {
        self.0.path().join("bin/python")
    }

    /// Runs Python code with no variable that could lead to a toolkit.
    fn run(&self, code: &str) -> Run {
        let mut python = Command::new(self.python());
        Run::of(
            python
                .env_clear()
                .env("HOME", self.0.path())
                .current_dir(self.0.path())
                .args(["-c", code]),
        )
    }
}
