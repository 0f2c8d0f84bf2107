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

/// The package installs that fix the errors and warnings. Changes to drivers and environment
/// variables are left to the user.
#[derive(Default)]
pub struct Plan {
    /// The steps that `--fix` runs, in order.
    pub steps: Vec<Fix>,
    /// The steps that `--fix` does not run, since they would change a system Python or no
    /// environment is known.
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

    /// Returns all of the steps as one fix, including those that `--fix` does not run.
    pub fn as_fix(&self) -> Option<Fix> {
        Fix::merged(self.steps.iter().chain(&self.refused).cloned())
    }

    /// Returns the steps that `--fix` runs, as one fix.
    pub fn steps_as_fix(&self) -> Option<Fix> {
        Fix::merged(self.steps.iter().cloned())
    }

    /// Returns whether any step installs or removes packages in the Python environment.
    pub fn changes_packages(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step, Fix::InstallToolkit { .. } | Fix::Attach(_)))
    }

    /// Runs the steps, with their output on standard error, and stops at the first that fails.
    /// `command` is the program and arguments that start cudascout.
    pub fn apply(&self, machine: &Machine, command: &[OsString]) -> Result<()> {
        self.dry_run(machine)?;
        let project = machine
            .python
            .as_ref()
            .and_then(|python| python.manager.project())
            .map(ProjectFiles::read);
        // All commands are built first: they depend on the project's manifest, which they also
        // change.
        let invocations = Vec::from_iter(self.steps.iter().map(|step| machine.invocations(step)));
        for (index, (step, invocations)) in self.steps.iter().zip(invocations).enumerate() {
            let Err(cause) = invocations.iter().try_for_each(|it| run(machine, it, command, None))
            else {
                continue;
            };
            let listed = |steps: &[Fix]| match steps {
                [] => "nothing".to_owned(),
                steps => format!("`{}`", machine.shell_command(&Fix::Steps(steps.to_vec()))),
            };
            let (done, left) = (listed(&self.steps[..index]), listed(&self.steps[index + 1..]));
            let error = Error::new(
                ErrorKind::Io,
                format!("`{}` failed: {cause}", machine.shell_command(step)),
            );
            return Err(error.with_help(match &project {
                Some(project)
                    if !invocations.iter().any(Invocation::is_cudascout)
                        && project.restore().is_ok() =>
                {
                    "the project's manifest and lock file were restored; a sync, such as `uv \
                     sync`, restores its environment"
                        .to_owned()
                }
                _ => format!("done before the failed command: {done}; left to do after it: {left}"),
            }));
        }
        Ok(())
    }

    /// If the plan removes packages, first tries its installs with `--dry-run`. Nothing is then
    /// removed unless the installer can find the replacements.
    fn dry_run(&self, machine: &Machine) -> Result<()> {
        // pixi has neither a dry run nor pip. If it fails, `apply` restores the project's files.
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
        // `uv add` has no `--dry-run`, so the equivalent pip command is tried instead.
        let installs = self
            .steps
            .iter()
            .filter_map(as_upgrade)
            .filter_map(|step| machine.invocation_outside_projects(&step));
        for install in installs {
            run(machine, &install, &[], Some("--dry-run")).map_err(|cause| {
                let message =
                    format!("a dry run of `{}` failed: {cause}", machine.shell_line(&install));
                Error::new(ErrorKind::Io, message).with_help("nothing was changed".to_owned())
            })?;
        }
        Ok(())
    }
}

/// Runs one command, with `flag` appended. `cudascout` is the program and arguments to start in
/// place of the name `cudascout`.
fn run(
    machine: &Machine,
    invocation: &Invocation,
    cudascout: &[OsString],
    flag: Option<&str>,
) -> io::Result<()> {
    let (program, arguments) = invocation.argv.split_at(1);
    let start = if invocation.is_cudascout() { cudascout } else { program };
    let mut command = machine.system.command(&start[0]);
    command
        .args(&start[1..])
        .args(arguments)
        .args(invocation.asks_to_confirm.then_some("--yes"))
        .args(flag);
    // `python -m pip` would run a `pip.py` that lies in the current directory.
    if let Some(python) =
        machine.python.as_ref().filter(|python| program[0] == python.interpreter())
    {
        command.current_dir(&python.prefix);
    }
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
