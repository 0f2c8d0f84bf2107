//! Whether there is a toolkit, and whether its libraries load with the loader's settings as they are.

use cudascout_base::Verdict;
use cudascout_catalog::{self as catalog, Kind, Tie};
use cudascout_engine::prelude::*;

use crate::Machine;
use crate::finding::{Code, Finding};
use crate::why::Reader;

pub fn check(machine: &Machine) -> Vec<Finding> {
    let trail = machine.survey.trail();
    let is_damage =
        |reason: &str| !reason.starts_with("is a stub") && !reason.starts_with("is built for");
    let damaged = trail
        .steps()
        .iter()
        .filter(|step| step.verdict() == Verdict::Skipped && is_damage(step.reason()));
    let damaged = damaged.filter_map(|step| {
        Some(
            Code::FileDamaged
                .warning(format!("{} {}", step.path()?.display(), step.reason()))
                .advice("install it again"),
        )
    });
    let mut findings: Vec<_> = damaged.collect();

    let toolkit = match machine.survey.toolkit() {
        Ok(toolkit) => toolkit,
        Err(error) => {
            let finding =
                Code::ToolkitMissing.warning(error.message()).fix(install_command(machine));
            return [findings, vec![finding]].concat();
        }
    };
    let libraries =
        catalog::entries().filter(|entry| entry.kind == Kind::Lib && entry.tie != Tie::Driver);
    let dependants =
        libraries.filter(|entry| !entry.needs.is_empty() || entry.companions.is_some());
    let roots: Vec<_> =
        dependants.filter_map(|entry| Some(toolkit.pick(entry)?.path().to_owned())).collect();
    let mut reader = Reader::new(machine, &[]);
    reader.lists_gpu_code = false;
    reader.read_many(&roots, &[]);
    // NVIDIA's libraries count on their users to put their dependencies within reach.
    let matters = |finding: &Finding| match finding.code {
        Code::LibraryUnreachable | Code::DriverTooOld => false,
        Code::LibraryMissing => finding.fix.is_some(),
        _ => true,
    };
    findings.extend(reader.take_findings().into_iter().filter(matters));
    findings
}

/// What installs the toolkit that was asked for.
fn install_command(machine: &Machine) -> String {
    let (cuda, needs) = machine.survey.asked_for();
    let version = cuda.exact().map(|release| format!(" {release}")).unwrap_or_default();
    let needs: Vec<_> = needs.iter().map(|need| need.component.name).collect();
    let with =
        if needs.is_empty() { String::new() } else { format!(" --with {}", needs.join(",")) };
    format!("cudascout install{version}{with}")
}
