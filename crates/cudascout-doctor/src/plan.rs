//! What `doctor --fix` does: the installs of all findings, merged.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;

use cudascout_base::{Error, ErrorKind, Result};

use crate::finding::Finding;
use crate::fix::{Fix, Invocation};
use crate::machine::Machine;
use crate::python::{Manager, ProjectFiles};
use crate::severity::Severity;

/// The installs that mend the errors and warnings. Drivers and variables are the user's to change.
#[derive(Default)]
pub struct Plan {
    /// What `--fix` runs, in order.
    pub steps: Vec<Fix>,
    /// What it does not run, since that would change a system Python, or no environment is known.
    pub refused: Vec<Fix>,
}

impl Plan {
    pub(crate) fn of(machine: &Machine, findings: &[Finding]) -> Self {
        let faults = findings.iter().filter(|finding| finding.severity != Severity::Info);
        let merged = Fix::merged(faults.filter_map(|finding| finding.fix.clone()));
        let is_allowed = |step: &Fix| match step {
            Fix::InstallToolkit { .. } => true,
            Fix::InstallConda(_) => machine.conda_environment().is_some(),
            _ => machine.environment().is_some(),
        };
        let installs = merged.into_iter().flat_map(Fix::into_steps).filter(Fix::is_installation);
        let (steps, refused) = installs.partition(is_allowed);
        Self { steps, refused }
    }

    /// All of the installs, as one fix.
    pub fn as_fix(&self) -> Option<Fix> {
        Fix::merged(self.steps.iter().chain(&self.refused).cloned())
    }

    /// Those that `--fix` runs, as one fix.
    pub fn steps_as_fix(&self) -> Option<Fix> {
        Fix::merged(self.steps.iter().cloned())
    }

    /// Whether any step installs into the Python environment.
    pub fn changes_packages(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step, Fix::InstallToolkit { .. } | Fix::Attach(_)))
    }

    /// Runs the steps, with their output on standard error, and stops at the first that fails.
    /// `command` is the words that start `cudascout`.
    pub fn apply(&self, machine: &Machine, command: &[OsString]) -> Result<()> {
        self.rehearse(machine)?;
        let project = machine
            .python
            .as_ref()
            .and_then(|python| python.manager.project())
            .map(ProjectFiles::read);
        // The commands depend on what the project names, which the first of them may change.
        let invocations = Vec::from_iter(self.steps.iter().map(|step| machine.invocations(step)));
        for (index, (step, invocations)) in self.steps.iter().zip(invocations).enumerate() {
            let Err(cause) = invocations.iter().try_for_each(|it| run(machine, it, command, None))
            else {
                continue;
            };
            let listed = |steps: &[Fix]| match steps {
                [] => "nothing".to_owned(),
                steps => format!("`{}`", machine.word(&Fix::Steps(steps.to_vec()))),
            };
            let (done, left) = (listed(&self.steps[..index]), listed(&self.steps[index + 1..]));
            let error =
                Error::new(ErrorKind::Io, format!("`{}` failed: {cause}", machine.word(step)));
            return Err(error.with_help(match &project {
                Some(project)
                    if !invocations.iter().any(Invocation::is_ours)
                        && project.restore().is_ok() =>
                {
                    "the project's files are as they were; a sync restores its environment"
                        .to_owned()
                }
                _ => format!("done before it: {done}; left to do after it: {left}"),
            }));
        }
        Ok(())
    }

    /// Nothing is removed until the installer has found all that is to take its place.
    fn rehearse(&self, machine: &Machine) -> Result<()> {
        // pixi has neither a dry run nor pip. If it fails, the project's files are put back.
        let is_pixi = machine
            .python
            .as_ref()
            .is_some_and(|python| matches!(python.manager, Manager::Pixi(_)));
        if is_pixi || !self.steps.iter().any(|step| matches!(step, Fix::RemoveWheels(_))) {
            return Ok(());
        }
        let as_upgrade = |step: &Fix| match step {
            Fix::InstallWheels(wheels) => Some(Fix::UpgradeWheels(wheels.clone())),
            Fix::UpgradeWheels(_) | Fix::ReinstallWheel(_) | Fix::PyTorch { .. } => {
                Some(step.clone())
            }
            _ => None,
        };
        // `uv add` has no such flag, so pip is asked in its place.
        let installs = self
            .steps
            .iter()
            .filter_map(as_upgrade)
            .filter_map(|step| machine.invocation_outside_projects(&step));
        for install in installs {
            run(machine, &install, &[], Some("--dry-run")).map_err(|cause| {
                let message = format!("a dry run of `{}` failed: {cause}", machine.line(&install));
                Error::new(ErrorKind::Io, message).with_help("nothing was changed".to_owned())
            })?;
        }
        Ok(())
    }
}

fn run(
    machine: &Machine,
    invocation: &Invocation,
    cudascout: &[OsString],
    flag: Option<&str>,
) -> io::Result<()> {
    let (program, arguments) = invocation.words.split_at(1);
    let start = if invocation.is_ours() { cudascout } else { program };
    let mut command = machine.system.command(&start[0]);
    command.args(&start[1..]).args(arguments).args(invocation.asks.then_some("--yes")).args(flag);
    // `python -m pip` would run a `pip.py` that lies in the current directory.
    if let Some(python) =
        machine.python.as_ref().filter(|python| program[0] == python.interpreter())
    {
        command.current_dir(&python.prefix);
    }
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
