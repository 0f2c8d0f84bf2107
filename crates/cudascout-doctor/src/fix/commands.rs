//! Installations as programs with arguments, for the tool that owns the environment.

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
    pub words: Vec<OsString>,
    /// Whether it asks before it acts, unless it is given `--yes`.
    pub asks: bool,
}

impl Invocation {
    pub(super) fn new(program: impl AsRef<OsStr>) -> Self {
        Self { words: vec![program.as_ref().to_owned()], asks: false }
    }

    pub(super) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub(super) fn path(self, flag: &str, path: &Path) -> Self {
        self.args([flag.as_ref(), path.as_os_str()])
    }

    /// Lets uv move these packages past their installed versions.
    pub(super) fn upgrading(self, wheels: &[String]) -> Self {
        let names = wheels.iter().filter_map(|wheel| Requirement::name_in(wheel));
        self.args(names.flat_map(|name| ["--upgrade-package".to_owned(), name]))
    }

    /// Whether the program is cudascout itself.
    pub(crate) fn is_ours(&self) -> bool {
        self.words[0] == CUDASCOUT
    }
}

impl Machine {
    /// The commands that take one step, in order. There are none for a step that no program can take.
    pub fn invocations(&self, step: &Fix) -> Vec<Invocation> {
        self.project_invocations(step)
            .unwrap_or_else(|| Vec::from_iter(self.invocation_outside_projects(step)))
    }

    /// The command that changes the environment alone.
    pub(crate) fn invocation_outside_projects(&self, step: &Fix) -> Option<Invocation> {
        Some(match step {
            Fix::InstallWheels(wheels) => self.pip("install").args(wheels),
            // uv's `--upgrade` would move their dependencies too.
            Fix::UpgradeWheels(wheels) if self.has_uv() => {
                self.pip("install").upgrading(wheels).args(wheels)
            }
            Fix::UpgradeWheels(wheels) => self.pip("install").args(["--upgrade"]).args(wheels),
            Fix::RemoveWheels(names) => self.pip("uninstall").args(names),
            Fix::ReinstallWheel(wheel) => {
                self.pip("install").args(["--force-reinstall", "--no-deps", wheel])
            }
            Fix::PyTorch { cuda, wheels } => {
                // The build that is there may have the same version.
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
                // It must be built against the installed PyTorch, and no wheel of an earlier build may be reused.
                let flags =
                    ["--force-reinstall", "--no-deps", "--no-build-isolation", "--no-cache-dir"];
                let run =
                    Invocation::new(CUDASCOUT).args(["run"]).args(with_rpath.then_some("--rpath"));
                run.args(["--"]).args(self.pip("install").words).args(flags).args(source)
            }
            _ => return None,
        })
    }

    fn has_uv(&self) -> bool {
        self.python
            .as_ref()
            .is_some_and(|python| matches!(python.manager, Manager::Uv | Manager::UvProject(_)))
    }

    /// `action` is `install` or `uninstall`.
    pub(super) fn pip(&self, action: &str) -> Invocation {
        let unasked = (action == "uninstall").then_some("-y");
        match &self.python {
            None => Invocation::new("pip").args([action]).args(unasked),
            Some(python) if self.has_uv() => {
                Invocation::new("uv").args(["pip", action]).path("--python", &python.prefix)
            }
            Some(python) => {
                Invocation::new(python.interpreter()).args(["-m", "pip", action]).args(unasked)
            }
        }
    }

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
        Invocation { asks: true, ..install.args(["-c", "conda-forge"]).args(specs) }
    }
}
