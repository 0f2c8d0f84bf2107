//! Whether there is a toolkit, and whether its libraries load with the loader's settings as they are.

use cudascout_base::{Defect, Reason, Verdict};
use cudascout_catalog::{self as catalog, Kind, Tie};
use cudascout_engine::prelude::*;

use crate::Machine;
use crate::demands::{Demands, Subject};
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::why::Reader;

pub fn check(machine: &Machine, demands: &mut Demands) -> Vec<Finding> {
    let trail = machine.survey.trail();
    let damaged = trail.steps().iter().filter(|step| match step.cause() {
        Reason::Defect(Defect::Stub | Defect::Foreign(_)) => false,
        Reason::Defect(_) => step.verdict() == Verdict::Skipped,
        _ => false,
    });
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
            let finding = Code::ToolkitMissing
                .warning(error.message())
                .fix(install_what_was_asked_for(machine));
            return [findings, vec![finding]].concat();
        }
    };
    let libraries =
        catalog::entries().filter(|entry| entry.kind == Kind::Lib && entry.tie != Tie::Driver);
    let dependants =
        libraries.filter(|entry| !entry.needs.is_empty() || entry.companions.is_some());
    let roots: Vec<_> =
        dependants.filter_map(|entry| Some(toolkit.pick(entry)?.path().to_owned())).collect();
    let mut reader = Reader::new(machine);
    reader.lists_gpu_code = false;
    reader.read_many(&roots, &[]);
    demands.absorb(reader.take_demands(), &Subject::Toolkit);
    toolkit.cuda().inspect(|release| demands.add(release.major(), Subject::Toolkit));
    // NVIDIA's libraries count on their users to put their dependencies within reach.
    let matters = |finding: &Finding| match finding.code {
        Code::LibraryUnreachable => false,
        Code::LibraryMissing => finding.fix.is_some(),
        _ => true,
    };
    findings.extend(reader.take_findings().into_iter().filter(matters));
    findings
}

fn install_what_was_asked_for(machine: &Machine) -> Fix {
    let options = machine.survey.options();
    let needs = options.need.iter().flat_map(|name| catalog::lookup_need(name));
    Fix::InstallToolkit {
        release: options.cuda.exact(),
        with: needs.map(|need| need.component.name).collect(),
    }
}
