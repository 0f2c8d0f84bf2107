//! Whether the parts that a package declares, or is known to need, are there.

use std::path::{Path, PathBuf};

use cudascout_base::{Version, files, storage};
use cudascout_binary::Loader;
use cudascout_catalog::{self as catalog, Entry, Kind};
use cudascout_engine::{Found, site_packages_of};
use cudascout_wheel::{Requirement, names_cuda};

use super::declared::{Declared, Wheel};
use crate::demands::Demands;
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::{Distribution, TOOLKIT};
use crate::severity::Severity;

/// Adds the libraries that it will use to `demands`.
pub fn check(machine: &Machine, declared: &Declared<'_>, demands: &mut Demands) -> Vec<Finding> {
    let package = declared.package;
    // Whoever requires it has said which of its extras they need.
    let is_brought = machine.is_brought(package);
    let mut findings = absent_packages(machine, package);
    for wheel in &declared.wheels {
        let worst = match wheel.extra {
            None => Severity::Error,
            Some(_) if package.known().is_none() && is_brought => continue,
            Some(_) if wheel.part.component.is_optional() => Severity::Info,
            Some(_) if package.known().is_none() => Severity::Warning,
            Some(_) => Severity::Error,
        };
        let copy = copy_of(machine, wheel.part, wheel.major);
        findings
            .extend(of_wheel(machine, wheel, copy.as_ref()).map(|finding| finding.at_most(worst)));
        copy.filter(|copy| copy.entry().kind == Kind::Lib)
            .into_iter()
            .for_each(|copy| demands.add_library(copy));
    }
    let Some(major) = declared.major else { return findings };
    let known = package.known().into_iter().flat_map(|known| known.parts());
    for part in known {
        findings.extend(match copy_of(machine, part, major) {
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

/// CuPy, Numba and XLA look in the environment, along the loader's path, and in the toolkit that a variable names,
/// that the nvcc on `PATH` is in, or that is `/usr/local/cuda`.
fn is_where_compilers_look(machine: &Machine, copy: &Found) -> bool {
    let system = machine.as_seen_by_python();
    let named = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"]
        .into_iter()
        .filter_map(|name| system.path_var(name));
    let above = |file: PathBuf| Some(files::real_or_same(&file).parent()?.parent()?.to_owned());
    let on_loaders_path = system
        .search_path("LD_LIBRARY_PATH")
        .into_iter()
        .filter_map(|folder| Some(folder.parent()?.to_owned()));
    let roots = Vec::from_iter(
        named
            .chain(system.programs("nvcc").next().and_then(above))
            .chain(on_loaders_path)
            .chain([system.rooted("/usr/local/cuda")]),
    );
    let real = files::real_or_same(copy.path());
    // A home has the parts of the selected toolkit.
    roots.iter().any(|root| {
        storage::home_around(root).is_some() || real.starts_with(files::real_or_same(root))
    }) || is_in_environment(machine, copy.path())
        || copy.entry().kind == Kind::Lib && !is_out_of_reach(machine, copy)
}

/// The other packages for CUDA that it requires. conda names some otherwise, so for a package that
/// is not known it is only a warning.
fn absent_packages(machine: &Machine, package: &Distribution) -> Vec<Finding> {
    let is_absent = |requirement: &&Requirement| {
        let name = &requirement.name;
        let is_component = name == TOOLKIT || catalog::component_of_wheel(name).is_some();
        (names_cuda(name) || name == "torch")
            && !is_component
            && machine.distribution(name).is_none()
    };
    let worst = if package.known().is_some() { Severity::Error } else { Severity::Warning };
    let finding = |requirement: &Requirement| {
        let message = format!("it requires {requirement}, which is not installed");
        Code::PackageMissing
            .error(message)
            .fix(Fix::InstallWheels(vec![requirement.to_string()]))
            .at_most(worst)
    };
    package.requirements().filter(is_absent).map(finding).collect()
}

fn of_wheel(machine: &Machine, wheel: &Wheel<'_>, copy: Option<&Found>) -> Option<Finding> {
    let Wheel { part, major, requirement, .. } = *wheel;
    let name = catalog::wheel_name(part.component, major)?;
    let asker = wheel.extra.map_or("it".to_owned(), |extra| format!("its extra `{extra}`"));
    // A wheel that has lost its files is another check's to report.
    let version = match (machine.distribution(&name), copy) {
        (Some(installed), _) => Version::within(&installed.version),
        (None, Some(copy)) if is_out_of_reach(machine, copy) => {
            let message = format!(
                "{asker} requires {name}; {} is on disk, but out of the loader's reach",
                copy.path().display()
            );
            return Some(
                Code::LibraryUnreachable
                    .warning(message)
                    .about(part)
                    .fix(Fix::use_toolkit(machine, Some(major))),
            );
        }
        (None, Some(copy)) => copy.version(),
        (None, None) => {
            return Some(missing(
                machine,
                part,
                major,
                &format!("{asker} requires {name}, which is not on this machine"),
            ));
        }
    };
    // A file's version may have fewer numbers than its wheel's.
    let (version, floor) = version.zip(wheel.floor())?;
    let (ours, wanted) = version.numbers().iter().zip(floor.numbers()).find(|(a, b)| a != b)?;
    let message =
        format!("{asker} requires {requirement}, but {} is {version}", part.component.name);
    let finding =
        Code::LibraryTooOld.error(message).fix(Fix::InstallWheels(vec![requirement.to_string()]));
    (ours < wanted).then(|| {
        finding.at_most(if requirement.is_pin() { Severity::Warning } else { Severity::Error })
    })
}

fn missing(machine: &Machine, part: Entry, major: u32, message: &str) -> Finding {
    let fix = machine
        .release_of(Some(major))
        .and_then(|release| Fix::install(machine, part, release, None));
    Code::LibraryMissing.error(message).about(part).fix(fix)
}

/// The best copy of a part that is not of another major.
fn copy_of(machine: &Machine, part: Entry, major: u32) -> Option<Found> {
    let copies = machine.survey.toolkit().ok()?.locate_all(part.kind, part.name).ok()?;
    copies.into_iter().find(|copy| copy.cuda().is_none_or(|release| release.major() == major))
}

fn is_out_of_reach(machine: &Machine, copy: &Found) -> bool {
    copy.entry().kind == Kind::Lib
        && !is_in_environment(machine, copy.path())
        && Loader::new(&machine.system).resolve(files::name_of(copy.path())).is_none()
}

fn is_in_environment(machine: &Machine, path: &Path) -> bool {
    site_packages_of(path)
        .is_some_and(|site| machine.survey.site_packages().iter().any(|own| own == site))
        || machine.environment().is_some_and(|python| path.starts_with(&python.prefix))
}
