use cudascout_base::Result;
use cudascout_doctor::{Checkup, Machine};
use cudascout_engine::Request;
use cudascout_hardware::{Hardware, HostKind};
use serde_json::{Value, json};

use crate::args::Elsewhere;
use crate::output::Output;
use crate::process::Process;
use crate::table::{Cell, Table};
use crate::{findings, json};

pub fn run(
    request: &Request,
    is_quick: bool,
    elsewhere: &Elsewhere,
    process: &Process,
    output: &Output,
) -> Result<u8> {
    let machine = process.examine(request, elsewhere)?;
    let Checkup { findings, proofs } = cudascout_doctor::doctor(&machine, is_quick);
    if output.is_json {
        let gpus: Vec<_> =
            machine.hardware.numbers().iter().map(|gpu| format!("sm_{gpu}")).collect();
        let listed = findings::to_json(&machine, &findings);
        output.json(json!({ "findings": listed, "gpus": gpus, "proved": proofs, "machine": hardware_json(&machine.hardware) }))?;
    } else {
        let mut table = Table::default();
        let proofs = proofs.into_iter().map(|proof| ("proved", Some(proof)));
        for (title, value) in summary(&machine).into_iter().chain(proofs) {
            table.row([Cell::plain(title), Cell::plain(value.as_deref().unwrap_or("none"))]);
        }
        output.text(format_args!("{table}{}", findings::to_text(&machine, &findings)))?;
    }
    Ok(findings::status(&findings))
}

/// What was checked: the toolkit, and what it must run on.
fn summary(machine: &Machine) -> Vec<(&'static str, Option<String>)> {
    let Machine { hardware, assumed, .. } = machine;
    let toolkit = machine.survey.toolkit().ok().map(|toolkit| {
        let release = toolkit.cuda().map(|release| format!("{release} in ")).unwrap_or_default();
        format!("{release}{}", toolkit.anchor().root().display())
    });
    let driver = assumed.driver.or(machine.own_driver).map(|driver| {
        match machine.driver.as_ref().filter(|_| assumed.driver.is_none()) {
            Some(library) => format!("{driver} in {}", library.path().display()),
            None => format!("{driver}, by --driver"),
        }
    });
    let models =
        hardware.gpus.chunk_by(|a, b| a.to_string() == b.to_string()).map(|same| {
            match same.len() {
                1 => same[0].to_string(),
                count => format!("{count} × {}", same[0]),
            }
        });
    let by_flag = if assumed.gpus.is_empty() { "" } else { ", by --gpu" };
    let gpus = (!hardware.gpus.is_empty()).then(|| models.collect::<Vec<_>>().join(", ") + by_flag);

    let platform = match hardware.kind {
        HostKind::Server => "Linux",
        HostKind::Tegra => "Jetson",
        HostKind::Wsl => "WSL2",
        HostKind::Windows => "Windows",
    };
    let platform = if hardware.is_container {
        format!("a container on {platform}")
    } else {
        platform.to_owned()
    };
    vec![("toolkit", toolkit), ("driver", driver), ("GPUs", gpus), ("platform", Some(platform))]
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
