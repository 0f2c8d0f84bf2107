//! Collects the CUDA versions that packages and files need, and checks them against the GPUs and
//! the driver.
//!
//! A package that is built for the wrong CUDA fails in every one of its files. To report that once,
//! the needs are collected first, and each CUDA major is checked once. NVIDIA's libraries are
//! checked here too, by their release, since much of their GPU code cannot be listed.

use std::collections::{BTreeMap, BTreeSet};

use cudascout_base::{Version, distinct};
use cudascout_catalog::{Versioning, compat};
use cudascout_engine::{Found, Manager};
use cudascout_hardware::{Gpu, Incompatibility, list_gpus};

use crate::driver;
use crate::finding::{Code, Finding, short_list};
use crate::fix::Fix;
use crate::machine::Machine;

/// Something that needs a CUDA major version: a Python package, a file or the selected toolkit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A Python package, by its name.
    Package(String),
    /// A file, by its name.
    File(String),
    /// The selected toolkit.
    Toolkit,
}

/// The CUDA majors and NVIDIA libraries that the GPUs and the driver must support.
#[derive(Default)]
pub struct Demands {
    /// Each CUDA major that is needed, and what needs it.
    majors: BTreeMap<u32, BTreeSet<Subject>>,
    /// NVIDIA's libraries that are in use.
    libraries: Vec<Found>,
}

impl Demands {
    pub fn add(&mut self, major: u32, subject: Subject) {
        self.majors.entry(major).or_default().insert(subject);
    }

    pub fn add_library(&mut self, library: Found) {
        self.libraries.push(library);
    }

    /// Adds the CUDA majors and libraries that some files need, and attributes them to `subject`, which owns the files.
    pub fn merge(&mut self, files: Self, subject: &Subject) {
        files.majors.into_keys().for_each(|major| self.add(major, subject.clone()));
        self.libraries.extend(files.libraries);
    }

    /// Returns a finding for each CUDA major or library that the GPUs or the driver cannot run.
    pub fn findings(&self, machine: &Machine) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut runnable: Vec<_> = self.libraries.iter().collect();
        for (major, subjects) in &self.majors {
            if let Some(finding) = cannot_run(machine, *major, subjects) {
                findings.push(finding);
                runnable.retain(|library| library.cuda().is_none_or(|cuda| cuda.major() != *major));
            }
        }
        findings.extend(runnable.iter().find_map(|library| dropped_by_library(machine, library)));
        runnable.retain(|library| library.entry().component.supports_same_gpus_as_release());
        findings.extend(
            built_for_servers(machine, &runnable).or_else(|| older_than_gpu(machine, &runnable)),
        );
        findings
    }
}

/// Reports a CUDA major that cannot run here. There is one finding, even if both the GPU and the
/// driver are too old.
fn cannot_run(machine: &Machine, major: u32, subjects: &BTreeSet<Subject>) -> Option<Finding> {
    let incompatibilities: Vec<_> = machine
        .hardware
        .incompatibilities(Version::new(&[major]))
        .into_iter()
        .filter(Incompatibility::is_fatal)
        .collect();
    let causes: Vec<_> = incompatibilities.iter().map(Incompatibility::to_string).collect();
    let packages = || {
        subjects.iter().filter_map(|subject| {
            if let Subject::Package(name) = subject { Some(name) } else { None }
        })
    };
    // Packages with a known replacement are named first, as the rest are mostly their dependencies.
    let replacements: Vec<_> = packages()
        .filter_map(|name| Some((name, Fix::fitting_build(machine, name, Some(major))?)))
        .collect();
    let mut names: Vec<_> = subjects
        .iter()
        .map(|subject| match subject {
            Subject::Package(name) | Subject::File(name) => name.as_str(),
            Subject::Toolkit => "the selected toolkit",
        })
        .collect();
    names.sort_by_key(|name| replacements.iter().all(|(replaced, _)| replaced != name));
    let verb = if names.len() == 1 { "is" } else { "are" };
    let message =
        format!("{} {verb} for CUDA {major}, which {}", short_list(&names), causes.join(", and "));

    let best = machine.hardware.best_release(None).map(|release| release.major());
    let other_builds = match best {
        _ if machine.hardware.gpus.iter().any(Gpu::is_tegra) => {
            Some("use builds for the CUDA release of this Jetson's JetPack".to_owned())
        }
        // No other build helps while the driver is older than the GPU.
        _ if driver::unknown_gpus(machine)
            .iter()
            .any(|finding| finding.code == Code::DriverTooOld) =>
        {
            None
        }
        best => best.map(|major| format!("use builds for CUDA {major}")),
    };
    let (finding, advice) = match &incompatibilities[..] {
        [] => return None,
        [Incompatibility::Dropped(gpus)] => {
            let severity =
                machine.severity_on(&gpus.iter().map(|gpu| gpu.number).collect::<Vec<_>>());
            (Code::GpuUnsupported.error(message).at_most(severity), other_builds)
        }
        [Incompatibility::Dropped(_), ..] => (Code::GpuUnsupported.error(message), other_builds),
        _ => {
            let remedies: Vec<_> = [
                Some(driver::upgrade(machine)),
                driver::compat_package(machine, major),
                other_builds,
            ]
            .into_iter()
            .flatten()
            .collect();
            (Code::DriverTooOld.error(message), Some(remedies.join(", or ")))
        }
    };
    let toolkit = || match finding.code {
        _ if subjects.iter().any(|subject| *subject != Subject::Toolkit) => None,
        Code::GpuUnsupported => Fix::fitting_toolkit(machine),
        _ => Fix::other_toolkit(machine, |_| true),
    };
    let fix = Fix::merged(replacements.into_iter().map(|(_, fix)| fix))
        .or_else(toolkit)
        .or(advice.map(Fix::Advice));
    Some(finding.fix(fix.unwrap_or(Fix::Advice("use a newer GPU".to_owned()))))
}

/// Reports a library version that no longer supports one of the GPUs, although its CUDA major does.
fn dropped_by_library(machine: &Machine, library: &Found) -> Option<Finding> {
    let (component, version) = (library.entry().component, library.version()?);
    let (min_gpu, series) = compat::minimum_gpu_of(component.name, version)?;
    let dropped: Vec<_> = machine.hardware.gpus.iter().filter(|gpu| gpu.number < min_gpu).collect();
    let numbers: Vec<_> = dropped.iter().map(|gpu| gpu.number).collect();
    let message = format!(
        "{} {version} needs sm_{min_gpu} or later, and cannot run on {}",
        component.name,
        list_gpus(dropped)
    );
    let fix =
        library.cuda().and_then(|cuda| Fix::install(machine, library.entry(), cuda, Some(series)));
    (!numbers.is_empty()).then(|| {
        Code::GpuUnsupported.error(message).fix(fix).at_most(machine.severity_on(&numbers))
    })
}

/// Warns of NVIDIA's wheels on a Jetson. Before CUDA 13, the Arm wheels were built for servers
/// only.
fn built_for_servers(machine: &Machine, libraries: &[&Found]) -> Option<Finding> {
    let jetson = machine.hardware.gpus.iter().find(|gpu| gpu.is_tegra())?;
    let is_early_wheel = |library: &&&Found| {
        library.cuda().is_some_and(|cuda| cuda.major() < 13)
            && library.entry().component.versioning == Versioning::Own
            && library.package().is_some_and(|package| package.manager == Manager::Pip)
    };
    let names = distinct(
        libraries.iter().filter(is_early_wheel).map(|library| library.entry().component.name),
    );
    let message = format!(
        "NVIDIA's wheels of {} before CUDA 13 are built for servers, and mostly have no code for \
         {jetson}",
        short_list(&names)
    );
    (!names.is_empty()).then(|| {
        Code::GpuUnsupported
            .warning(message)
            .advice("use JetPack's own CUDA, and packages that are built for Jetson")
    })
}

/// Warns of NVIDIA libraries that are older than a GPU. They may still work, since most of their
/// kernels also come as PTX.
fn older_than_gpu(machine: &Machine, libraries: &[&Found]) -> Option<Finding> {
    let release = libraries
        .iter()
        .filter_map(|library| library.cuda())
        .filter(|cuda| cuda.minor().is_some())
        .min()?;
    let incompatibility = machine
        .hardware
        .incompatibilities(release)
        .into_iter()
        .find(|incompatibility| matches!(incompatibility, Incompatibility::Predates(_)))?;
    let of_release = libraries.iter().filter(|library| library.cuda() == Some(release));
    let names = distinct(of_release.map(|library| library.entry().component.name));
    let message = format!(
        "CUDA {release} {incompatibility}, so {} may be slow to start there, or fail",
        short_list(&names)
    );
    let advice = match machine.hardware.best_release(Some(release.major())) {
        Some(best) => format!("use builds for CUDA {best}"),
        None => "use builds for a newer CUDA".to_owned(),
    };
    Some(Code::GpuUnsupported.warning(message).advice(advice))
}
