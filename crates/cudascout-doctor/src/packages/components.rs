//! Checks that the CUDA components which a package declares, or which the catalog lists for it, are
//! installed.

use std::path::{Path, PathBuf};

use cudascout_base::{Version, files, storage};
use cudascout_binary::Loader;
use cudascout_catalog::{self as catalog, Entry, Kind};
use cudascout_engine::{Found, site_packages_of};
use cudascout_wheel::Requirement;

use super::declared::{Declared, Wheel};
use crate::demands::Demands;
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::{Distribution, TOOLKIT, is_named_for_cuda};
use crate::severity::Severity;

/// Reports the components that a package needs and that are missing, too old or not findable. Adds
/// the libraries that it will use to `demands`.
pub fn check(machine: &Machine, declared: &Declared<'_>, demands: &mut Demands) -> Vec<Finding> {
    let package = declared.package;
    // If the package is another's dependency, that other package has chosen which extras it needs.
    let is_dependency = machine.is_dependency(package);
    let mut findings = absent_packages(machine, package);
    for wheel in &declared.wheels {
        let max_severity = match wheel.extra {
            None => Severity::Error,
            Some(_) if package.catalog_entry().is_none() && is_dependency => continue,
            Some(_) if wheel.part.component.is_optional() => Severity::Info,
            Some(_) if package.catalog_entry().is_none() => Severity::Warning,
            Some(_) => Severity::Error,
        };
        let copy = best_copy(machine, wheel.part, wheel.major);
        findings.extend(
            check_component(machine, wheel, copy.as_ref())
                .map(|finding| finding.at_most(max_severity)),
        );
        if let Some(library) = copy.filter(|copy| copy.entry().kind == Kind::Lib) {
            demands.add_library(library);
        }
    }
    let Some(major) = declared.major else { return findings };
    let known = package.catalog_entry().into_iter().flat_map(|known| known.parts());
    for part in known {
        findings.extend(match best_copy(machine, part, major) {
            None => Some(missing(
                machine,
                part,
                major,
                &format!("it compiles kernels with {part}, and this machine has none"),
            )),
            Some(copy) if !is_where_compilers_look(machine, &copy) => {
                let message = format!(
                    "it compiles kernels with {part}, and does not look in {}",
                    copy.path().display()
                );
                Some(Code::RuntimeCompileFails.warning(message).fix(Fix::attach(machine)))
            }
            Some(_) => None,
        });
    }
    findings
}

/// Returns whether CuPy, Numba and XLA would find `copy`. They look in the Python environment, on
/// the loader's search path, in the toolkit that a variable such as `CUDA_HOME` names, in the
/// toolkit of the nvcc on `PATH`, and in `/usr/local/cuda`.
fn is_where_compilers_look(machine: &Machine, copy: &Found) -> bool {
    let system = machine.as_seen_by_python();
    let named = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"]
        .into_iter()
        .filter_map(|name| system.path_var(name));
    let toolkit_of =
        |file: PathBuf| Some(files::real_or_same(&file).parent()?.parent()?.to_owned());
    let on_loaders_path = system
        .search_path("LD_LIBRARY_PATH")
        .into_iter()
        .filter_map(|folder| Some(folder.parent()?.to_owned()));
    let roots = Vec::from_iter(
        named
            .chain(system.programs("nvcc").next().and_then(toolkit_of))
            .chain(on_loaders_path)
            .chain([system.under_sysroot("/usr/local/cuda")]),
    );
    let real = files::real_or_same(copy.path());
    // A home, the toolkit folder that cudascout assembles, links to all of the selected toolkit.
    roots.iter().any(|root| {
        storage::home_containing(root).is_some() || real.starts_with(files::real_or_same(root))
    }) || is_in_environment(machine, copy.path())
        || copy.entry().kind == Kind::Lib && !is_unreachable(machine, copy)
}

/// Reports the CUDA-related packages that `package` requires and that are not installed.
///
/// conda installs some of them under other names, so this is only a warning unless the catalog
/// lists `package`.
fn absent_packages(machine: &Machine, package: &Distribution) -> Vec<Finding> {
    let is_absent = |requirement: &&Requirement| {
        let name = &requirement.name;
        let is_component = name == TOOLKIT || catalog::component_of_wheel(name).is_some();
        (is_named_for_cuda(name) || name == "torch")
            && !is_component
            && machine.distribution(name).is_none()
    };
    let max_severity =
        if package.catalog_entry().is_some() { Severity::Error } else { Severity::Warning };
    let finding = |requirement: &Requirement| {
        let message = format!("it requires {requirement}, which is not installed");
        Code::PackageMissing
            .error(message)
            .fix(Fix::InstallWheels(vec![requirement.to_string()]))
            .at_most(max_severity)
    };
    package.requirements().filter(is_absent).map(finding).collect()
}

/// Reports a required component that is missing, too old, or off the loader's search path. `copy`
/// is the best copy of the component on this machine.
fn check_component(machine: &Machine, wheel: &Wheel<'_>, copy: Option<&Found>) -> Option<Finding> {
    let Wheel { part, major, requirement, .. } = *wheel;
    let name = catalog::wheel_name(part.component, major)?;
    let requirer = wheel.extra.map_or("it".to_owned(), |extra| format!("its extra `{extra}`"));
    // An installed wheel counts as present here. Another check reports if its files are missing.
    let version = match (machine.distribution(&name), copy) {
        (Some(installed), _) => Version::find_in(&installed.version),
        (None, Some(copy)) if is_unreachable(machine, copy) => {
            let message = format!(
                "{requirer} requires {name}; {} is on disk, but not on the loader's search path",
                copy.path().display()
            );
            return Some(
                Code::LibraryUnreachable
                    .warning(message)
                    .for_component(part)
                    .fix(Fix::use_toolkit(machine, Some(major))),
            );
        }
        (None, Some(copy)) => copy.version(),
        (None, None) => {
            return Some(missing(
                machine,
                part,
                major,
                &format!("{requirer} requires {name}, which is not on this machine"),
            ));
        }
    };
    // A file's version may have fewer numbers than its wheel's, so only the common ones are
    // compared.
    let (version, min_version) = version.zip(wheel.min_version())?;
    let (present, wanted) =
        version.numbers().iter().zip(min_version.numbers()).find(|(a, b)| a != b)?;
    let message =
        format!("{requirer} requires {requirement}, but {} is {version}", part.component.name);
    let finding =
        Code::LibraryTooOld.error(message).fix(Fix::InstallWheels(vec![requirement.to_string()]));
    (present < wanted).then(|| {
        finding.at_most(if requirement.is_pin() { Severity::Warning } else { Severity::Error })
    })
}

fn missing(machine: &Machine, part: Entry, major: u32, message: &str) -> Finding {
    let fix = machine
        .release_of(Some(major))
        .and_then(|release| Fix::install(machine, part, release, None));
    Code::LibraryMissing.error(message).for_component(part).fix(fix)
}

/// Returns the best copy of a library, header or tool that is not of another CUDA major.
fn best_copy(machine: &Machine, part: Entry, major: u32) -> Option<Found> {
    let copies = machine.survey.toolkit().ok()?.locate_all(part.kind, part.name).ok()?;
    copies.into_iter().find(|copy| copy.cuda().is_none_or(|release| release.major() == major))
}

fn is_unreachable(machine: &Machine, copy: &Found) -> bool {
    copy.entry().kind == Kind::Lib
        && !is_in_environment(machine, copy.path())
        && Loader::new(&machine.system).resolve(files::name_of(copy.path())).is_none()
}

fn is_in_environment(machine: &Machine, path: &Path) -> bool {
    site_packages_of(path)
        .is_some_and(|site| machine.survey.site_packages().iter().any(|folder| folder == site))
        || machine.environment().is_some_and(|python| path.starts_with(&python.prefix))
}
