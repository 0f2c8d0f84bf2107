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
    let machine = process.examine(request, &arguments.elsewhere)?;
    let checkup = doctor(&machine, arguments.quick, check_remote(&machine.system));
    if arguments.report {
        output.bytes(report::markdown(&machine, &checkup).as_bytes())?;
        return Ok(findings::status(&checkup.findings));
    }
    if !output.is_json {
        output.text(text::of(&machine, &checkup))?;
    }
    if arguments.fix && fix::confirm(&machine, &checkup.plan, arguments.yes, output) {
        fix::apply(&machine, &checkup.plan, process, output)?;
        let fixed = process.examine(request, &arguments.elsewhere)?;
        let again = doctor(&fixed, arguments.quick, check_remote(&fixed.system));
        if !output.is_json {
            output.text(format_args!("\nchecked again:\n{}", text::of(&fixed, &again)))?;
        }
        return finish(&fixed, &again, &checkup.plan.steps, output);
    }
    if !arguments.fix && !output.is_json && !checkup.plan.steps.is_empty() {
        output.text(text::offer(&machine, &checkup))?;
    }
    finish(&machine, &checkup, &[], output)
}

/// With `--json`, there is one answer: the last.
fn finish(
    machine: &Machine,
    checkup: &Checkup<'_>,
    applied: &[Fix],
    output: &Output,
) -> Result<u8> {
    if output.is_json {
        output.json(json::of(machine, checkup, applied)?)?;
    }
    Ok(findings::status(&checkup.findings))
}
