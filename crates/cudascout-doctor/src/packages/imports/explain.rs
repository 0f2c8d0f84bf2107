//! Turns a failed import into a finding.

use cudascout_catalog::{Tie, identify_library};
use cudascout_inspect::demangled;

use super::subprocesses::Outcome;
use crate::driver;
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::packages::torch::{Extension, Torch};
use crate::probe::{ImportReport, LoaderError, ProbeFailure, PythonError};
use crate::python::Distribution;
use crate::severity::Severity;

pub fn failure(machine: &Machine, outcome: &Outcome<'_>, torch: Option<&Torch<'_>>) -> Finding {
    let (package, import) = (outcome.package, format!("`import {}`", outcome.modules.join(", ")));
    let finding = match &outcome.report {
        Err(ProbeFailure::Crashed(status)) => {
            Code::ImportFailed.error(format!("{import} crashes Python ({status})"))
        }
        Err(failure) => Code::Unchecked.info(format!("{import} {failure}")),
        Ok(report) => match root_cause(machine, report) {
            Some(LoaderError::NotFound(name)) => {
                let finding = if outcome.needs_torch_first {
                    Code::LibraryUnreachable
                        .warning(format!("{import} finds {name} only after `import torch`"))
                        .advice("import torch first")
                } else {
                    explain_missing_library(machine, &import, name)
                };
                Finding { library: Some(name.to_owned()), ..finding }
            }
            Some(LoaderError::UndefinedSymbol { file, symbol }) => {
                if let Some((torch, mismatch)) =
                    torch.zip(Torch::mismatch_by_symbol(package, symbol))
                {
                    return torch.finding(machine, Extension::Package(package), &mismatch);
                }
                let message = format!(
                    "{import} fails, as {file} needs {}, which no library that it loads defines",
                    demangled(symbol)
                );
                Code::SymbolMissing
                    .error(message)
                    .advice("get a build that matches the libraries it loads")
            }
            None => explain_exception(machine, package, &import, &report.errors[0]),
        },
    };
    finding.in_package(&package.name)
}

/// Returns the loader error that made the import fail.
///
/// If the exception says that an installed library was not found, the package may have tried to
/// load it earlier and only printed the real error. That printed error is then preferred.
fn root_cause<'a>(machine: &Machine, report: &'a ImportReport) -> Option<LoaderError<'a>> {
    let last = report.loader_error()?;
    let is_installed =
        matches!(last, LoaderError::NotFound(name) if machine.installed_library(name).is_some());
    if is_installed { LoaderError::parse(&report.printed).or(Some(last)) } else { Some(last) }
}

/// Returns the finding for an import that failed because the loader did not find the library
/// `name`.
fn explain_missing_library(machine: &Machine, import: &str, name: &str) -> Finding {
    let needs = format!("{import} fails, as it needs {name}");
    let (cuda, advice) = (
        identify_library(name, machine.system.target().os()),
        driver::advice_for_driver_library(machine, name),
    );
    let is_of_driver = advice.is_some() || cuda.is_some_and(|cuda| cuda.entry.tie == Tie::Driver);
    // The import ran on this machine, and the machine that the user asks about may have a driver.
    if is_of_driver && (machine.driver.is_none() || machine.system.sysroot().is_some()) {
        return Code::Unchecked.info(format!("{needs}, and there is no driver here"));
    }
    let cuda = cuda.filter(|_| !is_of_driver);
    let copies = cuda.map(|cuda| machine.copies_of(cuda.entry)).unwrap_or_default();
    let in_toolkit =
        copies.iter().map(|copy| copy.path().with_file_name(name)).find(|path| path.exists());
    let in_toolkit =
        in_toolkit.map(|copy| (copy, Fix::use_toolkit(machine, cuda.and_then(|cuda| cuda.cuda()))));
    let in_package =
        machine.installed_library(name).map(|copy| (copy.clone(), Fix::add_to_search_path(&copy)));
    if let Some((copy, fix)) = in_toolkit.or(in_package) {
        return Code::LibraryUnreachable
            .error(format!("{needs}; no search path leads to {}", copy.display()))
            .fix(fix);
    }
    let finding = Code::LibraryMissing.error(format!("{needs}, which is not on this machine"));
    match cuda {
        Some(cuda) => {
            let fix = machine
                .release_of(cuda.cuda())
                .and_then(|release| Fix::install(machine, cuda.entry, release, None));
            finding.for_component(cuda.entry).fix(fix)
        }
        None => finding
            .advice(advice.unwrap_or(format!("install the system's package that has {name}"))),
    }
}

/// Returns the finding for an import that raised an exception other than a loader error.
fn explain_exception(
    machine: &Machine,
    package: &Distribution,
    import: &str,
    error: &PythonError,
) -> Finding {
    const MAX_MESSAGE_LENGTH: usize = 300;
    let PythonError { kind, message, module } = error;
    let shortened = String::from_iter(
        Vec::from_iter(message.split_whitespace()).join(" ").chars().take(MAX_MESSAGE_LENGTH),
    );
    let message = format!("{import} fails with {kind}: {shortened}");
    // If the missing module's name has a dot, its package is installed and only lacks that
    // submodule.
    if module.is_empty() || module.contains('.') {
        // With `--gpu` or a sysroot, the import may have failed only because this machine lacks the
        // GPU.
        let is_certain = machine.assumed.gpus.is_empty() && machine.system.sysroot().is_none();
        return Code::ImportFailed.error(message).at_most(if is_certain {
            Severity::Error
        } else {
            Severity::Warning
        });
    }
    // A module's name does not identify its package, so the fix installs only the failing package's
    // own missing requirements.
    let absent = package
        .requirements()
        .filter(|requirement| machine.distribution(&requirement.name).is_none());
    let absent = Vec::from_iter(absent.map(ToString::to_string));
    let fix = if absent.is_empty() {
        Fix::Advice(format!("install the package that has the module {module}"))
    } else {
        Fix::InstallWheels(absent)
    };
    let max_severity =
        if machine.has_relative_python_path() { Severity::Warning } else { Severity::Error };
    Code::PackageMissing.error(message).fix(fix).at_most(max_severity)
}
