//! Formats the result of `doctor` as JSON.

use cudascout_base::Result;
use cudascout_doctor::{Checkup, Fix, Machine};
use cudascout_hardware::Hardware;
use serde_json::{Value, json};

use crate::{findings, json};

/// Returns the JSON object. `applied` holds the steps that `--fix` ran before this checkup.
pub fn render(machine: &Machine, checkup: &Checkup<'_>, applied: &[Fix]) -> Result<Value> {
    let Checkup { verdict, findings, plan, packages, passed_tests, unchecked } = checkup;
    let gpus: Vec<_> =
        machine.hardware.compute_capabilities().iter().map(|gpu| format!("sm_{gpu}")).collect();
    let python = machine.python.as_ref().map(|python| {
        Result::Ok(
            json!({ "prefix": json::path(&python.prefix)?, "manager": python.manager.to_string() }),
        )
    });
    let packages =
        packages.iter().map(|package| json!({ "name": package.name, "version": package.version }));
    Ok(json!({
        "verdict": {
            "uses_gpu": verdict.uses_gpu.as_str(),
            "code": verdict.cause.as_ref().map(|(code, _)| code.as_str()),
            "summary": verdict.to_string(),
        },
        "python": python.transpose()?,
        "packages": packages.collect::<Value>(),
        "findings": findings::to_json(machine, findings),
        "causes": findings::causes_to_json(machine, findings),
        "plan": findings::steps_to_json(machine, plan.steps.clone()),
        "applied": findings::steps_to_json(machine, applied.to_vec()),
        "gpus": gpus,
        "proved": passed_tests,
        "unchecked": unchecked,
        "machine": hardware_json(&machine.hardware),
    }))
}

fn hardware_json(hardware: &Hardware) -> Value {
    let driver = hardware.driver.map(|driver| {
        json!({ "version": json::version(driver.version), "cuda": json::version(driver.cuda.filter(|cuda| cuda.minor().is_some())) })
    });
    let gpus = hardware
        .gpus
        .iter()
        .map(|gpu| json!({ "name": gpu.name, "arch": format!("sm_{}", gpu.number) }));
    json!({ "platform": hardware.kind.as_str(), "container": hardware.is_container, "driver": driver, "gpus": gpus.collect::<Value>() })
}
