//! Importing the packages for real, since only that shows what their Python code does.

mod children;
mod explain;

use cudascout_base::files;

use self::children::Outcome;
use super::torch::Torch;
use super::{Audit, with_requirements};
use crate::finding::{Code, Finding, some_of};
use crate::machine::Machine;
use crate::probe::Importer;
use crate::severity::Severity;

/// Whether this environment's code may be run. It must be the user's own choice, and for this machine.
pub fn may_import(machine: &Machine) -> bool {
    machine.survey.is_python_chosen_by_user() && !machine.system.is_cross()
}

/// Imports each package that uses CUDA or PyTorch, and corrects `findings` by what happened. Gives what was proved.
pub fn run(machine: &Machine, audit: &Audit<'_>, findings: &mut Vec<Finding>) -> Option<String> {
    let interpreter =
        machine.python.as_ref().filter(|_| may_import(machine))?.active_interpreter()?;
    let (importer, torch) =
        (Importer::new(&machine.system, &interpreter)?, Torch::installed(machine));
    let outcomes = children::import_all(&importer, audit, torch.is_some());

    let (worked, failed): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|outcome| outcome.has_worked());
    for outcome in &worked {
        drop_disproved(outcome, torch.as_ref(), findings);
    }
    for outcome in &failed {
        let own_name = &outcome.package.name;
        let involved = Vec::from_iter(
            with_requirements(machine, outcome.package).iter().map(|package| &package.name),
        );
        let is_failed_requirement = |other: &&Outcome<'_>| {
            other.package.name != *own_name
                && involved.contains(&&other.package.name)
                && !other.package.requires(own_name)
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
    (!modules.is_empty()).then(|| format!("Python imports {}", some_of(&modules)))
}

/// Whether an error that names no package is a likely cause of any import's failure.
fn stops_any_import(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        WheelFilesMissing
            | WheelOverlap
            | FileDamaged
            | DriverStub
            | DriverMismatch
            | DriverFailed
            | DriverTooOld
            | GpuUnsupported
            | LibraryShadowed
    )
}

/// Whether an error that the files showed can be why an import failed in this way.
fn may_cause(known: Code, failure: Code) -> bool {
    match (known, failure) {
        (Code::RuntimeCompileFails | Code::NoGpuCode, failure) => failure == Code::ImportFailed,
        (known, Code::PackageMissing) => {
            matches!(known, Code::PackageMissing | Code::WheelFilesMissing)
        }
        _ => true,
    }
}

/// After an import that worked, a library that it loaded is within reach, and an extension that it did without is optional.
fn drop_disproved(outcome: &Outcome<'_>, torch: Option<&Torch<'_>>, findings: &mut Vec<Finding>) {
    let Ok(report) = &outcome.report else { return };
    let is_its = |finding: &Finding| finding.package.as_ref() == Some(&outcome.package.name);
    let is_loaded = |name: &String| {
        report.loaded.iter().any(|file| files::name_of(file).starts_with(name.as_str()))
    };
    findings.retain(|finding| !is_its(finding) || !finding.library.as_ref().is_some_and(is_loaded));
    // A package that pins another PyTorch counts on its extension, whenever it comes to load it.
    if torch.is_none_or(|torch| !torch.is_excluded_by(outcome.package)) {
        use Code::*;
        let is_about_loading = |finding: &Finding| match finding.code {
            TorchMismatch => true,
            SymbolMissing | VersionMissing | LibraryRefused | AbiMismatch | DriverTooOld => finding
                .file
                .as_ref()
                .is_some_and(|file| !report.loaded.contains(&files::real_or_same(file))),
            _ => false,
        };
        for finding in
            findings.iter_mut().filter(|finding| is_its(finding) && is_about_loading(finding))
        {
            finding.message += "; it imports without that file";
            finding.severity = Severity::Warning;
        }
    }
}

/// Adds a finding, unless it confirms a warning that the files gave. That is then an error, and keeps its fix.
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
