//! `cudascout why FILE.whl`.

use std::path::Path;

use cudascout_base::{Result, files};
use cudascout_bundle::GpuRecord;
use cudascout_doctor::{Machine, WheelReport, why_wheel};
use serde_json::{Value, json};

use crate::needs::NeedsTable;
use crate::output::{Output, mebibytes};
use crate::table::{Cell, Table};
use crate::{findings, json};

pub fn run(machine: &Machine, path: &Path, output: &Output) -> Result<u8> {
    let report = why_wheel(machine, path)?;
    if output.is_json {
        output.json(to_json(machine, &report))?;
    } else {
        let (name, size) = (files::name_of(path), mebibytes(report.bytes));
        let (space, findings) = (space(&report), findings::to_text(machine, &report.findings));
        output
            .text(format_args!("{name}: {size} unpacked\n{space}{}{findings}", needs(&report)))?;
    }
    Ok(findings::status(&report.findings))
}

/// A row for each kind of GPU code, and one for the rest.
fn space(report: &WheelReport) -> Table {
    let mut table = Table::indented();
    let rest = report.bytes.saturating_sub(report.gpu_code.values().sum());
    let rows = report.gpu_code.iter().map(|(code, bytes)| (code.to_string(), *bytes));
    for (what, bytes) in
        rows.chain((!report.gpu_code.is_empty()).then(|| ("all else".to_owned(), rest)))
    {
        let share = 100.0 * bytes as f64 / report.bytes as f64;
        table.row([
            Cell::plain(what),
            Cell::plain(format!("{:>10}", mebibytes(bytes))),
            Cell::plain(format!("{share:3.0}%")),
        ]);
    }
    table
}

fn needs(report: &WheelReport) -> String {
    let mut needs = NeedsTable::new();
    let [complete, partial] = gpus(report);
    match report.gpus.driver {
        Some(driver) => needs.add_gpus(&driver.to_string(), &complete, &partial),
        None => needs.add("driver", "unknown: the wheel's files show no CUDA release"),
    }
    needs.add_system(report.system.glibc, &report.system.libstdcxx());
    needs.add("PyTorch", report.torch.as_deref().unwrap_or_default());
    let mut libraries = Table::indented();
    for (name, requirement) in &report.libraries {
        libraries.row([
            Cell::plain(name),
            Cell::plain(requirement.as_deref().unwrap_or("not declared")),
        ]);
    }
    let heading = if report.libraries.is_empty() {
        ""
    } else {
        "It needs these libraries from outside the wheel:\n"
    };
    format!("{needs}{heading}{libraries}")
}

fn gpus(report: &WheelReport) -> [Vec<GpuRecord>; 2] {
    [&report.gpus.complete, &report.gpus.partial]
        .map(|gpus| gpus.iter().map(GpuRecord::from).collect())
}

fn to_json(machine: &Machine, report: &WheelReport) -> Value {
    let [complete, partial] = gpus(report);
    let gpu_code = report.gpu_code.iter().map(|(code, bytes)| {
        json!({ "arch": format!("sm_{}", code.arch), "ptx_version": json::version(code.ptx), "bytes": bytes })
    });
    let libraries =
        report.libraries.iter().map(|(name, from)| json!({ "name": name, "from": from }));
    json!({
        "bytes": report.bytes,
        "gpu_code": Vec::from_iter(gpu_code),
        "cuda": report.cuda.map(|major| major.to_string()),
        "driver": report.gpus.driver.map(|driver| driver.to_string()),
        "gpus": complete,
        "partial_gpus": partial,
        "glibc": json::version(report.system.glibc),
        "libstdcxx": report.system.libstdcxx(),
        "torch": report.torch,
        "libraries": Vec::from_iter(libraries),
        "findings": findings::to_json(machine, &report.findings),
        "causes": findings::causes_to_json(machine, &report.findings),
    })
}
