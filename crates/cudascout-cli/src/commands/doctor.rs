use std::ffi::OsString;

use cudascout_base::{Result, Version};
use cudascout_doctor::{Machine, Prober, Stated};
use cudascout_engine::prelude::*;
use cudascout_engine::{Request, Toolkit};
use serde_json::json;

use crate::args::Elsewhere;
use crate::output::{FAILURE, Output, SUCCESS};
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
        Stated::parse(elsewhere.gpu.as_deref(), elsewhere.driver.as_deref())?,
    )?;
    let words = [process.program.clone(), probe_arguments(&machine)].concat();
    let checkup = cudascout_doctor::doctor(&machine, &Prober(words), is_quick);
    let gpus: Vec<_> = checkup.gpus.iter().map(|gpu| format!("sm_{gpu}")).collect();

    if output.is_json {
        output.json(json!({ "findings": findings::to_json(&checkup.findings), "gpus": gpus, "proved": checkup.proofs }))?;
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
    output.text(format_args!("{table}{}", findings::to_text(&checkup.findings)))?;
    Ok(findings::status(&checkup.findings))
}

/// The arguments that make a new process select the same toolkit, and take the name of a probe.
pub fn probe_arguments(machine: &Machine) -> Vec<OsString> {
    let system = &machine.system;
    let mut options =
        vec![("--sysroot".to_owned(), system.sysroot().map(Into::into).unwrap_or_default())];
    options.extend(
        system.is_cross().then(|| ("--target".to_owned(), system.target().to_string().into())),
    );
    for (variable, value) in machine.survey.toolkit().into_iter().flat_map(Toolkit::options) {
        options.push((variable.replace("CUDASCOUT_", "--").to_lowercase(), value));
    }
    let stated = options.into_iter().filter(|(_, value)| !value.is_empty());
    stated
        .flat_map(|(flag, value)| [flag.into(), value])
        .chain(["doctor".into(), "--probe".into()])
        .collect()
}

pub fn probe(request: &Request, probe: &str, output: &Output) -> Result<u8> {
    let (answer, is_success) = cudascout_doctor::run_probe(request, probe);
    output.bytes(answer.as_bytes()).map(|()| if is_success { SUCCESS } else { FAILURE })
}
