//! Turns fixes into commands for the tool that manages the environment, such as pip, uv or conda.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use cudascout_catalog::compat::pytorch;
use cudascout_wheel::Requirement;

use super::Fix;
use crate::machine::Machine;
use crate::python::Manager;

const CUDASCOUT: &str = "cudascout";

/// A program to run. No shell is involved.
#[derive(Clone, Debug, PartialEq)]
pub struct Invocation {
    /// The program, and then its arguments.
    pub argv: Vec<OsString>,
    /// Whether the program asks for confirmation unless it is given `--yes`.
    pub asks_to_confirm: bool,
}

impl Invocation {
    pub(super) fn new(program: impl AsRef<OsStr>) -> Self {
        Self { argv: vec![program.as_ref().to_owned()], asks_to_confirm: false }
    }

    pub(super) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.argv.extend(arguments.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub(super) fn path(self, flag: &str, path: &Path) -> Self {
        self.args([flag.as_ref(), path.as_os_str()])
    }

    /// Adds uv's `--upgrade-package` for each requirement, so that the installed version may
    /// change.
    pub(super) fn upgrading(self, wheels: &[String]) -> Self {
        let names = wheels.iter().filter_map(|wheel| Requirement::name_in(wheel));
        self.args(names.flat_map(|name| ["--upgrade-package".to_owned(), name]))
    }

    /// Returns whether the program is cudascout itself.
    pub(crate) fn is_cudascout(&self) -> bool {
        self.argv[0] == CUDASCOUT
    }
}

impl Machine {
    /// Returns the commands that carry out one step of a fix, in order. There are none for advice,
    /// or for a change to the shell's environment variables.
    pub fn invocations(&self, step: &Fix) -> Vec<Invocation> {
        self.project_invocations(step)
            .unwrap_or_else(|| Vec::from_iter(self.invocation_outside_projects(step)))
    }

    /// Returns the command that carries out a step without updating any project's manifest.
    pub(crate) fn invocation_outside_projects(&self, step: &Fix) -> Option<Invocation> {
        Some(match step {
            Fix::InstallWheels(wheels) => self.pip("install").args(wheels),
            // uv's `--upgrade` would upgrade the wheels' dependencies too.
            Fix::UpgradeWheels(wheels) if self.has_uv() => {
                self.pip("install").upgrading(wheels).args(wheels)
            }
            Fix::UpgradeWheels(wheels) => self.pip("install").args(["--upgrade"]).args(wheels),
            Fix::RemoveWheels(names) => self.pip("uninstall").args(names),
            Fix::ReinstallWheel(wheel) => {
                self.pip("install").args(["--force-reinstall", "--no-deps", wheel])
            }
            Fix::PyTorch { cuda, wheels } => {
                // The installed PyTorch may have the same version, so pip must be forced.
                let force = self.distribution("torch").map(|_| "--force-reinstall");
                self.pip("install")
                    .args(force)
                    .args(wheels)
                    .args(["--index-url", &pytorch::index_url(*cuda)])
            }
            Fix::InstallConda(specs) => self.conda(self.conda_environment(), specs),
            Fix::InstallToolkit { release, with } => {
                let with = (!with.is_empty()).then(|| ["--with".to_owned(), with.join(",")]);
                let install = Invocation::new(CUDASCOUT).args(["install"]);
                install
                    .args(release.map(|release| release.to_string()))
                    .args(with.into_iter().flatten())
            }
            Fix::Attach(options) => {
                Invocation::new(CUDASCOUT).args(["attach"]).args(options.flags(&self.system))
            }
            Fix::Rebuild { source, with_rpath, .. } => {
                // The package must be built against the installed PyTorch, and no cached wheel of
                // an earlier build may be reused.
                let flags =
                    ["--force-reinstall", "--no-deps", "--no-build-isolation", "--no-cache-dir"];
                let run =
                    Invocation::new(CUDASCOUT).args(["run"]).args(with_rpath.then_some("--rpath"));
                run.args(["--"]).args(self.pip("install").argv).args(flags).args(source)
            }
            _ => return None,
        })
    }

    fn has_uv(&self) -> bool {
        self.python
            .as_ref()
            .is_some_and(|python| matches!(python.manager, Manager::Uv | Manager::UvProject(_)))
    }

    /// Returns the start of a pip or `uv pip` command. `action` is `install` or `uninstall`.
    pub(super) fn pip(&self, action: &str) -> Invocation {
        let no_prompt = (action == "uninstall").then_some("-y");
        match &self.python {
            None => Invocation::new("pip").args([action]).args(no_prompt),
            Some(python) if self.has_uv() => {
                Invocation::new("uv").args(["pip", action]).path("--python", &python.prefix)
            }
            Some(python) => {
                Invocation::new(python.interpreter()).args(["-m", "pip", action]).args(no_prompt)
            }
        }
    }

    /// Returns the command that installs conda packages into the environment at `prefix`.
    pub(super) fn conda(&self, prefix: Option<&Path>, specs: &[String]) -> Invocation {
        if let Some(Manager::Pixi(project)) = prefix.map(Manager::of) {
            return Invocation::new("pixi")
                .args(["add"])
                .path("--manifest-path", &project)
                .args(specs);
        }
        let is_on_path = |name: &&str| self.system.programs(name).next().is_some();
        let program = ["conda", "mamba", "micromamba"].into_iter().find(is_on_path);
        let install = Invocation::new(program.unwrap_or("conda")).args(["install"]);
        let install =
            prefix.into_iter().fold(install, |install, prefix| install.path("-p", prefix));
        Invocation { asks_to_confirm: true, ..install.args(["-c", "conda-forge"]).args(specs) }
    }
}
