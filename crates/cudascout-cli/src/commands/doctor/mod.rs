mod fix;
mod json;
mod report;
mod text;

use cudascout_base::Result;
use cudascout_doctor::{Checkup, Fix, Machine, doctor};
use cudascout_engine::Request;

use crate::args::Doctor;
use crate::findings;
use crate::output::Output;
use crate::process::Process;
use crate::remote::check_remote;

pub fn run(
    request: &Request,
    arguments: &Doctor,
    process: &Process,
    output: &Output,
) -> Result<u8> {
    let machine = process.examine(request, &arguments.assumed)?;
    let checkup = doctor(&machine, arguments.quick, check_remote(&machine.system));
    if arguments.report {
        output.bytes(report::markdown(&machine, &checkup).as_bytes())?;
        return Ok(findings::status(&checkup.findings));
    }
    if !output.is_json {
        output.text(text::render(&machine, &checkup))?;
    }
    if arguments.fix && fix::confirm(&machine, &checkup.plan, arguments.yes, output) {
        fix::apply(&machine, &checkup.plan, process, output)?;
        let fixed = process.examine(request, &arguments.assumed)?;
        let second_checkup = doctor(&fixed, arguments.quick, check_remote(&fixed.system));
        if !output.is_json {
            output.text(format_args!(
                "\nchecked again:\n{}",
                text::render(&fixed, &second_checkup)
            ))?;
        }
        return finish(&fixed, &second_checkup, &checkup.plan.steps, output);
    }
    if !arguments.fix && !output.is_json && !checkup.plan.steps.is_empty() {
        output.text(text::fix_hint(&machine, &checkup))?;
    }
    finish(&machine, &checkup, &[], output)
}

/// Prints the JSON, if requested, and returns the exit status. After `--fix`, only the second
/// checkup is printed, so that the output is one object.
fn finish(
    machine: &Machine,
    checkup: &Checkup<'_>,
    applied: &[Fix],
    output: &Output,
) -> Result<u8> {
    if output.is_json {
        output.json(json::render(machine, checkup, applied)?)?;
    }
    Ok(findings::status(&checkup.findings))
}
