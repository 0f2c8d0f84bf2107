//! `cudascout doctor`: one file for each check.

mod compiler;
mod compiler_targets;
mod driver_files;
mod installations;
mod kernel_run;
mod packages;
mod records;
mod trial;
mod variables;
mod wheels;

use crate::demands::Demands;
use crate::driver;
use crate::finding::{self, Finding};
use crate::machine::Machine;

/// What `doctor` found.
pub struct Checkup {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// What was shown to work by running it.
    pub proofs: Vec<String>,
}

/// Checks the machine and the Python environment. Unless `is_quick`, it also compiles kernels,
/// and runs one on each GPU.
pub fn doctor(machine: &Machine, is_quick: bool) -> Checkup {
    let (distributions, mut demands) = (records::installed(machine), Demands::default());
    let mut findings = driver_files::check(machine);
    findings.extend(driver::start::check(machine));
    findings.extend(driver::unknown_gpus(machine));
    findings.extend(variables::check(machine));
    findings.extend(installations::check(machine, &mut demands));
    findings.extend(wheels::check(machine, &distributions));
    findings.extend(packages::check(machine, &distributions, &mut demands));
    findings.extend(demands.findings(machine));
    findings.extend(compiler::check(machine));
    findings.extend(compiler_targets::check(machine, &distributions));
    let mut proofs = Vec::new();
    if !is_quick {
        proofs.extend(trial::run(machine, &mut findings));
        proofs.extend(kernel_run::run(machine, &mut findings));
    }
    Checkup { findings: finding::sorted(findings), proofs }
}
