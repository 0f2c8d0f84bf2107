use std::ffi::OsString;

use cudascout_base::{Result, Version};
use cudascout_doctor::{Assumed, Machine, Prober};
use cudascout_engine::Request;
use cudascout_engine::prelude::*;
use serde_json::json;

use crate::args::Elsewhere;
use crate::output::Output;
use crate::table::{Cell, Table};
use crate::{Process, findings};

pub fn run(
    request: &Request,
    is_quick: bool,
    elsewhere: &Elsewhere,
    process: &Process,
    output: &Output,
) -> Result<u8> {
    let machine = Machine::new(
        request,
        Assumed::parse(elsewhere.gpu.as_deref(), elsewhere.driver.as_deref())?,
    )?;
    let words = [process.program.clone(), probe_arguments(&machine)].concat();
    let checkup = cudascout_doctor::doctor(&machine, &Prober(words), is_quick);
    let gpus: Vec<_> = checkup.gpus.iter().map(|gpu| format!("sm_{gpu}")).collect();

    if output.is_json {
        output.json(json!({ "findings": findings::to_json(&machine, &checkup.findings), "gpus": gpus, "proved": checkup.proofs }))?;
        return Ok(findings::status(&checkup.findings));
    }
    let described = |version: Option<Version>, path: &std::path::Path| {
        format!(
            "{}{}",
            version.map(|version| format!("{version} in ")).unwrap_or_default(),
            path.display()
        )
    };
    let toolkit = machine
        .survey
        .toolkit()
        .ok()
        .map(|toolkit| described(toolkit.cuda(), toolkit.anchor().root()));
    let driver = machine.driver.as_ref().map(|driver| described(driver.version(), driver.path()));
    let mut table = Table::default();
    for (title, value) in [
        ("toolkit", toolkit),
        ("driver", driver),
        ("GPUs", (!gpus.is_empty()).then(|| gpus.join(" "))),
    ] {
        table.row([Cell::plain(title), Cell::plain(value.as_deref().unwrap_or("none"))]);
    }
    checkup.proofs.iter().for_each(|proof| table.row([Cell::plain("proved"), Cell::plain(proof)]));
    output.text(format_args!("{table}{}", findings::to_text(&machine, &checkup.findings)))?;
    Ok(findings::status(&checkup.findings))
}

/// The arguments that make a new process select the same toolkit, and take the name of a probe.
pub fn probe_arguments(machine: &Machine) -> Vec<OsString> {
    let flags = machine.survey.options().flags(&machine.system);
    flags.into_iter().chain(["doctor".into(), "--probe".into()]).collect()
}
