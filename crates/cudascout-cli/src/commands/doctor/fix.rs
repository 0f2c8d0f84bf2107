//! Shows the plan of `doctor --fix`, asks for confirmation, and runs it.

use std::io::{self, IsTerminal};

use cudascout_base::{Error, Result, vars};
use cudascout_doctor::{EditedFiles, Machine, Plan};

use crate::output::Output;
use crate::process::Process;

/// Prints the plan, and returns whether it has steps and the user agrees to run them.
pub fn confirm(machine: &Machine, plan: &Plan, is_yes: bool, output: &Output) -> bool {
    for step in &plan.refused {
        output.note(format_args!(
            "--fix does not change a system Python; activate an environment, or run this yourself: {}",
            machine.shell_command(step)
        ));
    }
    if plan.steps.is_empty() {
        output.note("there is nothing that --fix can install");
        return false;
    }
    let steps: String =
        plan.steps.iter().map(|step| format!("  {}\n", machine.shell_command(step))).collect();
    output.stderr_line(format_args!("\nthe plan:\n{steps}"));
    if is_yes {
        return true;
    }
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        output.stderr_line("Run it? [y/N] ");
        // An answer that cannot be read counts as "no".
        _ = io::stdin().read_line(&mut answer);
    }
    let confirm = ["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes));
    if !confirm {
        output.note("nothing was changed; --yes runs the plan without asking");
    }
    confirm
}

/// Runs the plan. Package files that the user had edited are backed up first, and each one that
/// gets replaced is reported, even if the plan fails.
pub fn apply(machine: &Machine, plan: &Plan, process: &Process, output: &Output) -> Result<()> {
    if !plan.changes_packages() {
        return plan.apply(machine, &process.program);
    }
    if machine.system.is_on(vars::OFFLINE) {
        return Err(Error::unsupported(
            "--fix has to fetch packages, but --offline or CUDASCOUT_OFFLINE forbids using the \
             network",
        ));
    }
    let edited = EditedFiles::back_up(machine)?;
    let outcome = plan.apply(machine, &process.program);
    for (file, copy) in edited.replaced() {
        output.note(format_args!(
            "the fix replaced {}, which had been edited; the edited version is kept as {}",
            file.display(),
            copy.display()
        ));
    }
    outcome
}
