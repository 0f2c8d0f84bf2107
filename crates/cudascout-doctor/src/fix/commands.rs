//! Installations as programs with arguments, for the tool that owns the environment.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use cudascout_engine::prelude::*;

use super::Fix;
use crate::machine::Machine;
use crate::python::Manager;

/// A program to run. No shell is involved.
#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    /// The program, and then its arguments.
    pub words: Vec<OsString>,
    /// Whether it asks before it acts, unless it is given `--yes`.
    pub asks: bool,
}

impl Invocation {
    fn new(program: impl AsRef<OsStr>) -> Self {
        Self { words: vec![program.as_ref().to_owned()], asks: false }
    }

    fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    fn path(self, flag: &str, path: &Path) -> Self {
        self.args([flag.as_ref(), path.as_os_str()])
    }
}

impl Machine {
    /// The command that takes one step, if that is an installation.
    pub fn invocation(&self, step: &Fix) -> Option<Invocation> {
        let manager = self.python.as_ref().map(|python| &python.manager);
        Some(match (step, manager) {
            // A project's next sync would undo what is not in its files.
            (Fix::InstallWheels(wheels), Some(Manager::UvProject(project))) => {
                Invocation::new("uv").args(["add"]).path("--project", project).args(wheels)
            }
            (Fix::InstallWheels(wheels), Some(Manager::Pixi(project))) => {
                pixi_add(project).args(["--pypi"]).args(wheels)
            }
            (Fix::InstallWheels(wheels), _) => self.pip("install").args(wheels),
            (Fix::UpgradeWheels(wheels), _) => self.pip("install").args(["--upgrade"]).args(wheels),
            (Fix::RemoveWheels(names), _) => self.pip("uninstall").args(names),
            (Fix::ReinstallWheel(wheel), _) => {
                self.pip("install").args(["--force-reinstall", "--no-deps", wheel])
            }
            (Fix::PyTorch(line), _) => self.pip("install").args([
                "--force-reinstall",
                "torch",
                "--index-url",
                &line.index(),
            ]),
            (Fix::InstallConda(specs), _) => self.conda(self.conda_prefix(), specs),
            (Fix::InstallToolkit { release, with }, _) => {
                let with = (!with.is_empty()).then(|| ["--with".to_owned(), with.join(",")]);
                let install = Invocation::new("cudascout").args(["install"]);
                install
                    .args(release.map(|release| release.to_string()))
                    .args(with.into_iter().flatten())
            }
            _ => return None,
        })
    }

    /// `action` is `install` or `uninstall`.
    pub(super) fn pip(&self, action: &str) -> Invocation {
        let unasked = (action == "uninstall").then_some("-y");
        match &self.python {
            None => Invocation::new("pip").args([action]).args(unasked),
            Some(python) if matches!(python.manager, Manager::Uv | Manager::UvProject(_)) => {
                Invocation::new("uv").args(["pip", action]).path("--python", &python.prefix)
            }
            Some(python) => {
                Invocation::new(python.interpreter()).args(["-m", "pip", action]).args(unasked)
            }
        }
    }

    pub(super) fn conda(&self, prefix: Option<&Path>, specs: &[String]) -> Invocation {
        if let Some(Manager::Pixi(project)) = prefix.map(Manager::of) {
            return pixi_add(&project).args(specs);
        }
        let is_on_path = |name: &&str| self.system.programs(name).next().is_some();
        let program = ["conda", "mamba", "micromamba"].into_iter().find(is_on_path);
        let install = Invocation::new(program.unwrap_or("conda")).args(["install"]);
        let install =
            prefix.into_iter().fold(install, |install, prefix| install.path("-p", prefix));
        Invocation { asks: true, ..install.args(["-c", "conda-forge"]).args(specs) }
    }
}

fn pixi_add(project: &Path) -> Invocation {
    Invocation::new("pixi").args(["add"]).path("--manifest-path", project)
}
