//! Adjusts a finding about a file to the package that the file is in. The severity depends on how
//! the package loads its libraries, and the fix on how it was installed.

use std::path::PathBuf;

use cudascout_base::files;
use cudascout_catalog::{self as catalog, WheelDiscovery};
use cudascout_inspect::file_names::original_stem;
use cudascout_inspect::torch::is_torch_library;

use super::preloads::{finds_wheels_itself, is_preloaded};
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::Distribution;
use crate::severity::Severity;

/// Returns the finding with the severity and the fix that suit `package`, or `None` if the package
/// is not affected.
pub fn for_package(
    machine: &Machine,
    mut finding: Finding,
    package: &Distribution,
) -> Option<Finding> {
    let is_local_build = package.origin().is_local_build();
    match (finding.code, finding.component) {
        (Code::DriverMissing | Code::DriverStub, _) => return Some(finding),
        // A note means that another file of the package loads the library first.
        (Code::LibraryUnreachable, _) if finding.severity == Severity::Info => return None,
        (Code::LibraryUnreachable, Some(component)) => {
            finding = for_unreachable_library(machine, finding, component, package)?
        }
        // The package's Python code may load the library by path first.
        (Code::LibraryUnreachable, None) => finding = finding.at_most(Severity::Warning),
        (Code::LibraryMissing, None) => finding = for_non_cuda_library(machine, finding, package)?,
        (Code::LibraryMissing, Some(_))
            if is_local_build && is_for_other_major(machine, &finding) =>
        {
            finding.message += "; it was built with another CUDA than the selected one";
            finding.fix = Some(Fix::rebuild(package, true));
        }
        (Code::LibraryMissing, Some(_)) if will_not_find(&finding, package) => {
            let is_installed = |fix: &Fix| matches!(fix, Fix::InstallWheels(_));
            finding.fix = finding.fix.and_then(|fix| {
                if is_installed(&fix) {
                    Fix::merged([fix, Fix::attach(machine)])
                } else {
                    Some(fix)
                }
            });
        }
        (Code::NoGpuCode | Code::SymbolMissing | Code::VersionMissing, _)
            if is_local_build && is_only_advice(&finding) =>
        {
            finding.fix = Some(Fix::rebuild(package, false));
        }
        (Code::NoGpuCode, _) if finding.severity != Severity::Info => {
            finding.fix = Fix::fitting_build(machine, &package.name, None).or(finding.fix);
        }
        _ => {}
    }
    Some(finding.in_package(&package.name))
}

/// Returns whether the package would still not find the library once NVIDIA's wheel is installed.
///
/// The catalog says so of some packages. It is also true of a package that bundles a copy renamed
/// by auditwheel, since that package has no search path to the wheel.
fn will_not_find(finding: &Finding, package: &Distribution) -> bool {
    let stem = finding.library.as_ref().and_then(|name| name.split(".so").next());
    let is_renamed_copy =
        |library: &PathBuf| stem.is_some() && original_stem(files::name_of(library)) == stem;
    package.catalog_entry().is_some_and(|known| known.wheel_discovery == WheelDiscovery::Never)
        || package.libraries().iter().any(is_renamed_copy)
}

fn is_only_advice(finding: &Finding) -> bool {
    matches!(finding.fix, Some(Fix::Advice(_)))
}

fn is_for_other_major(machine: &Machine, finding: &Finding) -> bool {
    let linked = finding
        .library
        .as_ref()
        .and_then(|name| catalog::identify_library(name, machine.system.target().os())?.cuda());
    linked.zip(machine.release()).is_some_and(|(linked, selected)| linked != selected.major())
}

/// Adjusts the finding for a CUDA library that is on disk, but not on the loader's search path.
/// Returns `None` if the package finds the library anyway.
fn for_unreachable_library(
    machine: &Machine,
    mut finding: Finding,
    component: &str,
    package: &Distribution,
) -> Option<Finding> {
    let mut wheels =
        machine.distributions().iter().filter_map(|it| catalog::component_of_wheel(&it.name));
    let is_in_wheel = wheels.any(|(installed, _)| installed.name == component);
    let finds_wheels = finds_wheels_itself(package);
    let Some(library) = &finding.unreachable_copy else {
        return (!finds_wheels || !is_in_wheel).then(|| finding.at_most(Severity::Warning));
    };
    if finds_wheels && is_in_wheel || is_preloaded(machine, library) {
        return None;
    }
    if package.origin().is_local_build() {
        finding.fix = Some(Fix::rebuild(package, true));
    } else if !finds_wheels && machine.environment().is_some() {
        finding.fix = Some(Fix::attach(machine));
    }
    let max_severity = match package.catalog_entry().map(|known| known.wheel_discovery) {
        Some(WheelDiscovery::FindsAfter(call)) => {
            finding.message += &format!("; the program must call {call} first");
            Severity::Warning
        }
        Some(WheelDiscovery::Never) => {
            finding.message +=
                &format!("; `cudascout run` or cudascout.load(\"{component}\") would also work");
            Severity::Error
        }
        // Another package may load the library first, which only a real import can show.
        _ => Severity::Warning,
    };
    Some(finding.at_most(max_severity))
}

/// Adjusts the finding for a missing library that is not part of CUDA. Returns `None` if another
/// check reports the cause.
fn for_non_cuda_library(
    machine: &Machine,
    finding: Finding,
    package: &Distribution,
) -> Option<Finding> {
    let Some(name) = finding.library.clone() else { return Some(finding) };
    if is_torch_library(&name) {
        // Other checks report a required PyTorch that is missing, a CPU build, and a damaged one.
        let is_reported_elsewhere =
            machine.distribution("torch").is_some() || package.requires("torch");
        return (!is_reported_elsewhere).then(|| finding.fix(Fix::fitting_torch(machine)));
    }
    let is_in_package = package.libraries().iter().any(|library| files::name_of(library) == name);
    Some(match &finding.fix {
        _ if is_in_package => finding.fix(Fix::reinstall(package)),
        _ if original_stem(&name).is_some() => finding.advice(
            "get another build of this package, or install the version of its dependency that it \
             was built with",
        ),
        None if finding.severity != Severity::Info => {
            finding.advice(format_args!("install the system's package that has {name}"))
        }
        _ => finding,
    })
}
