//! `cudascout doctor`: one file for each check.

mod compiler;
mod driver;
mod installations;
mod packages;
mod records;
mod trial;
mod variables;
mod wheels;

use cudascout_catalog::arch::Sm;

use crate::finding::{self, Finding};
use crate::{Machine, Prober};

/// What `doctor` found.
pub struct Checkup {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The GPUs that the code was checked against.
    pub gpus: Vec<Sm>,
    /// What was shown to work by running it.
    pub proofs: Vec<&'static str>,
}

/// Checks the machine and the Python environment. Unless `is_quick`, it also compiles kernels.
pub fn doctor(machine: &Machine, prober: &Prober, is_quick: bool) -> Checkup {
    let (mut findings, local) = driver::check(machine, prober);
    let gpus = if machine.assumed.gpus.is_empty() { local } else { machine.assumed.gpus.clone() };
    let distributions = records::installed(machine);
    findings.extend(variables::check(machine));
    findings.extend(installations::check(machine));
    findings.extend(wheels::check(machine, &distributions));
    findings.extend(packages::check(machine, &distributions, &gpus));
    findings.extend(compiler::check(machine));
    let proofs = if is_quick { Vec::new() } else { trial::run(machine, prober, &mut findings) };
    Checkup { findings: finding::sorted(findings), gpus, proofs }
}
