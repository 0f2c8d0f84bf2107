//! Imports the packages in child processes, since only that shows what their Python code does.

mod explain;
mod subprocesses;

use cudascout_base::files;

use self::subprocesses::Outcome;
use super::torch::Torch;
use super::{Audit, with_dependencies};
use crate::finding::{Code, Finding, short_list};
use crate::machine::Machine;
use crate::probe::Importer;
use crate::severity::Severity;

/// Returns whether the environment's code may be run. The user must have activated or named the
/// environment, and it must be for this machine's platform.
pub fn may_import(machine: &Machine) -> bool {
    machine.survey.is_python_chosen_by_user() && !machine.system.is_cross()
}

/// Imports each package that uses CUDA or PyTorch, and corrects `findings` by the results. Returns
/// a sentence that names the modules whose import worked, if there are any.
pub fn run(machine: &Machine, audit: &Audit<'_>, findings: &mut Vec<Finding>) -> Option<String> {
    if !may_import(machine) {
        return None;
    }
    let interpreter = machine.python.as_ref()?.active_interpreter()?;
    let (importer, torch) =
        (Importer::new(&machine.system, &interpreter)?, Torch::installed(machine));
    let outcomes = subprocesses::import_all(&importer, audit, torch.is_some());

    let (worked, failed): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|outcome| outcome.succeeded());
    for outcome in &worked {
        drop_disproved(outcome, torch.as_ref(), findings);
    }
    for outcome in &failed {
        let package_name = &outcome.package.name;
        let involved = Vec::from_iter(
            with_dependencies(machine, outcome.package).iter().map(|package| &package.name),
        );
        let is_failed_requirement = |other: &&Outcome<'_>| {
            other.package.name != *package_name
                && involved.contains(&&other.package.name)
                && !other.package.requires(package_name)
        };
        let failure = explain::failure(machine, outcome, torch.as_ref());
        let is_cause = |known: &Finding| {
            let is_involved = known
                .package
                .as_ref()
                .map_or(stops_any_import(known.code), |name| involved.contains(&name));
            known.severity == Severity::Error && is_involved && may_cause(known.code, failure.code)
        };
        if !failed.iter().any(is_failed_requirement) && !findings.iter().any(is_cause) {
            add_or_escalate(failure, findings);
        }
    }
    let modules = Vec::from_iter(worked.iter().filter_map(|outcome| outcome.modules.last()));
    (!modules.is_empty()).then(|| format!("Python imports {}", short_list(&modules)))
}

/// Returns whether an error with this code, about no one package, could make any import fail.
fn stops_any_import(code: Code) -> bool {
    matches!(
        code,
        Code::WheelFilesMissing
            | Code::WheelOverlap
            | Code::FileDamaged
            | Code::DriverStub
            | Code::DriverMismatch
            | Code::DriverFailed
            | Code::DriverTooOld
            | Code::GpuUnsupported
            | Code::LibraryShadowed
    )
}

/// Returns whether an earlier error with the code `known` could explain a failed import with the
/// code `failure`.
fn may_cause(known: Code, failure: Code) -> bool {
    match (known, failure) {
        (Code::RuntimeCompileFails | Code::NoGpuCode, failure) => failure == Code::ImportFailed,
        (known, Code::PackageMissing) => {
            matches!(known, Code::PackageMissing | Code::WheelFilesMissing)
        }
        _ => true,
    }
}

/// Corrects the findings that a successful import disproves. Those about a library that it loaded
/// are removed, and those about an extension that it did not need become warnings.
fn drop_disproved(outcome: &Outcome<'_>, torch: Option<&Torch<'_>>, findings: &mut Vec<Finding>) {
    let Ok(report) = &outcome.report else { return };
    let is_about_package =
        |finding: &Finding| finding.package.as_ref() == Some(&outcome.package.name);
    let is_loaded = |name: &String| {
        report.loaded.iter().any(|file| files::name_of(file).starts_with(name.as_str()))
    };
    findings.retain(|finding| {
        !is_about_package(finding) || !finding.library.as_ref().is_some_and(is_loaded)
    });
    // A package that requires another PyTorch keeps its error, since it may load its extension
    // later.
    if torch.is_none_or(|torch| !torch.is_excluded_by(outcome.package)) {
        let is_about_loading = |finding: &Finding| match finding.code {
            Code::TorchMismatch => true,
            Code::SymbolMissing
            | Code::VersionMissing
            | Code::LibraryRefused
            | Code::AbiMismatch
            | Code::DriverTooOld => finding
                .file
                .as_ref()
                .is_some_and(|file| !report.loaded.contains(&files::real_or_same(file))),
            _ => false,
        };
        for finding in findings
            .iter_mut()
            .filter(|finding| is_about_package(finding) && is_about_loading(finding))
        {
            finding.message += "; the package imports without that file";
            finding.severity = Severity::Warning;
        }
    }
}

/// Adds a failed import's finding. If it confirms an earlier warning, that warning is raised to the
/// finding's severity instead, and keeps its fix.
fn add_or_escalate(finding: Finding, findings: &mut Vec<Finding>) {
    let is_same = |known: &&mut Finding| {
        (&known.package, &known.library) == (&finding.package, &finding.library)
            && (known.code == finding.code || known.library.is_some())
            && known.severity == Severity::Warning
    };
    match findings.iter_mut().find(is_same) {
        Some(known) => known.severity = finding.severity.min(known.severity),
        None => findings.push(finding),
    }
}
