//! `cudascout doctor`: one file for each check.

mod build_locks;
mod compiler;
mod compiler_targets;
mod driver_files;
mod first_install;
mod installations;
mod kernel_run;
mod project;
mod remote;
mod runtime_compilers;
mod trial;
mod variables;
mod wheels;

pub use self::compiler::lacks_link_stub;
pub use self::remote::RemoteCheck;

use crate::demands::Demands;
use crate::finding::{self, Code, Finding};
use crate::machine::Machine;
use crate::plan::Plan;
use crate::python::Distribution;
use crate::severity::Severity;
use crate::verdict::Verdict;
use crate::{driver, packages};

/// What `doctor` found.
pub struct Checkup<'a> {
    /// What it all comes to.
    pub verdict: Verdict,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The installs that mend them.
    pub plan: Plan,
    /// The packages that use CUDA.
    pub packages: Vec<&'a Distribution>,
    /// What was shown to work by running it.
    pub proofs: Vec<String>,
    /// What was left out.
    pub unchecked: Vec<&'static str>,
}

/// Checks the machine and the Python environment. Unless `is_quick`, it also imports the packages, compiles kernels,
/// and runs one on each GPU.
pub fn doctor(machine: &Machine, is_quick: bool, remote: RemoteCheck) -> Checkup<'_> {
    let mut demands = Demands::default();
    let mut audit = packages::check(machine, &mut demands);
    let (mut findings, users) = (std::mem::take(&mut audit.findings), audit.users.clone());
    findings.extend(project::check(machine));
    findings.extend(project::lost_interpreter(machine));
    findings.extend(project::pin_against_packages(machine));

    // A package says which CUDA it needs, and the project's environment may have it.
    let options = machine.survey.options();
    let is_asked_for =
        !options.need.is_empty() || options.cuda != Default::default() || options.project.is_some();
    let is_bare =
        users.is_empty() && findings.iter().all(|finding| finding.severity == Severity::Info);
    let is_in_environment = machine.environment().is_some();
    let has_nothing_yet =
        is_bare && !is_asked_for && (is_in_environment || machine.survey.toolkit().is_err());
    let suggestions = if has_nothing_yet { first_install::check(machine) } else { Vec::new() };
    // A Python package brings its own CUDA, so an empty environment needs no toolkit.
    let needs_toolkit = is_asked_for || is_bare && (suggestions.is_empty() || !is_in_environment);
    let installations = installations::check(machine, &mut demands).into_iter();
    findings.extend(
        installations.filter(|finding| needs_toolkit || finding.code != Code::ToolkitMissing),
    );
    findings.extend(suggestions);
    findings.extend(driver_files::check(machine));
    findings.extend(driver::start::check(machine));
    findings.extend(driver::unknown_gpus(machine));
    findings.extend(variables::check(machine));
    findings.extend(wheels::check(machine, &users));
    findings.extend(demands.findings(machine));
    findings.extend(compiler::check(machine));
    findings.extend(compiler_targets::check(machine));
    findings.extend(runtime_compilers::check(machine));
    findings.extend(build_locks::check(machine));
    let mut proofs = Vec::new();
    if !is_quick {
        proofs.extend(packages::imports::run(machine, &audit, &mut findings));
        proofs.extend(trial::run(machine, &mut findings));
        proofs.extend(kernel_run::run(machine, &mut findings));
    }
    let unchecked = [
        (machine.hardware.gpus.is_empty(), "which GPUs the code suits (name one with --gpu)"),
        (is_quick, "compiling and running a kernel (--quick)"),
        (!users.is_empty() && is_quick, "importing the packages (--quick)"),
        (
            !users.is_empty() && !is_quick && !packages::imports::may_import(machine),
            "importing the packages (activate their environment, or name it with --python)",
        ),
        (machine.has_relative_python_path(), "the relative entries of PYTHONPATH"),
        (matches!(remote, RemoteCheck::Offline), "the remote cache (--offline)"),
    ];
    remote.add_to(&mut findings, &mut proofs);
    packages::ask_as_declared(&mut findings, &audit.declarations);
    let findings = finding::with_one_install(finding::sorted(findings));
    Checkup {
        verdict: Verdict::of(machine, &findings, &users),
        plan: Plan::of(machine, &findings),
        findings,
        packages: users,
        proofs,
        unchecked: unchecked
            .into_iter()
            .filter_map(|(is_left, what)| is_left.then_some(what))
            .collect(),
    }
}
