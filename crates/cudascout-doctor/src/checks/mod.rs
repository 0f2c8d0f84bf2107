//! The checks of `cudascout doctor`, one to a file.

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
mod test_compile;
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

/// The result of `cudascout doctor`: its findings, its verdict, and what `--fix` would install.
pub struct Checkup<'a> {
    /// Whether the environment will use the GPU.
    pub verdict: Verdict,
    /// The findings, most severe first.
    pub findings: Vec<Finding>,
    /// The package installs that would fix the findings, which `--fix` runs.
    pub plan: Plan,
    /// The packages that use CUDA.
    pub packages: Vec<&'a Distribution>,
    /// A sentence for each test that was run and passed, such as compiling a kernel.
    pub passed_tests: Vec<String>,
    /// The checks that were skipped, such as "the remote cache (--offline)".
    pub unchecked: Vec<&'static str>,
}

/// Checks the machine and the Python environment. Unless `is_quick`, it also imports the packages,
/// compiles kernels, and runs one on each GPU.
pub fn doctor(machine: &Machine, is_quick: bool, remote: RemoteCheck) -> Checkup<'_> {
    let mut demands = Demands::default();
    let mut audit = packages::check(machine, &mut demands);
    let (mut findings, cuda_packages) =
        (std::mem::take(&mut audit.findings), audit.cuda_packages.clone());
    findings.extend(project::check(machine));
    findings.extend(project::lost_interpreter(machine));
    findings.extend(project::pin_against_packages(machine));

    // A missing toolkit is not reported if a package uses CUDA, since that package's findings say
    // which CUDA it needs. Nor is it if there is another fault, such as an unchecked `.venv`.
    let options = machine.survey.options();
    let is_toolkit_requested =
        !options.need.is_empty() || options.cuda != Default::default() || options.project.is_some();
    let is_without_packages_or_faults = cuda_packages.is_empty()
        && findings.iter().all(|finding| finding.severity == Severity::Info);
    let is_in_environment = machine.environment().is_some();
    let has_nothing_yet = is_without_packages_or_faults
        && !is_toolkit_requested
        && (is_in_environment || machine.survey.toolkit().is_err());
    let suggestions = if has_nothing_yet { first_install::check(machine) } else { Vec::new() };
    // A Python package brings its own CUDA, so an empty environment needs no toolkit.
    let needs_toolkit = is_toolkit_requested
        || is_without_packages_or_faults && (suggestions.is_empty() || !is_in_environment);
    let installations = installations::check(machine, &mut demands).into_iter();
    findings.extend(
        installations.filter(|finding| needs_toolkit || finding.code != Code::ToolkitMissing),
    );
    findings.extend(suggestions);
    findings.extend(driver_files::check(machine));
    findings.extend(driver::start::check(machine));
    findings.extend(driver::unknown_gpus(machine));
    findings.extend(variables::check(machine));
    findings.extend(wheels::check(machine, &cuda_packages));
    findings.extend(demands.findings(machine));
    findings.extend(compiler::check(machine));
    findings.extend(compiler_targets::check(machine));
    findings.extend(runtime_compilers::check(machine));
    findings.extend(build_locks::check(machine));
    let mut passed_tests = Vec::new();
    if !is_quick {
        passed_tests.extend(packages::imports::run(machine, &audit, &mut findings));
        passed_tests.extend(test_compile::run(machine, &mut findings));
        passed_tests.extend(kernel_run::run(machine, &mut findings));
    }
    let unchecked = [
        (machine.hardware.gpus.is_empty(), "which GPUs the code suits (name one with --gpu)"),
        (is_quick, "compiling and running a kernel (--quick)"),
        (!cuda_packages.is_empty() && is_quick, "importing the packages (--quick)"),
        (
            !cuda_packages.is_empty() && !is_quick && !packages::imports::may_import(machine),
            "importing the packages (activate their environment, or name it with --python)",
        ),
        (machine.has_relative_python_path(), "the relative entries of PYTHONPATH"),
        (matches!(remote, RemoteCheck::Offline), "the remote cache (--offline)"),
    ];
    remote.add_to(&mut findings, &mut passed_tests);
    packages::use_declared_requirements(&mut findings, &audit.declarations);
    let findings = finding::merge_install_fixes(finding::sorted(findings));
    Checkup {
        verdict: Verdict::of(machine, &findings, &cuda_packages),
        plan: Plan::of(machine, &findings),
        findings,
        packages: cuda_packages,
        passed_tests,
        unchecked: unchecked
            .into_iter()
            .filter_map(|(is_skipped, what)| is_skipped.then_some(what))
            .collect(),
    }
}
