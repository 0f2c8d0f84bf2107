//! What the installed packages need of CUDA.

use std::path::{Path, PathBuf};

use cudascout_base::{Version, files};
use cudascout_binary::{Binary, fatbin};
use cudascout_catalog as catalog;
use cudascout_engine::prelude::*;

use super::records::Distribution;
use crate::Machine;
use crate::demands::{Demands, Subject};
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::severity::Severity;
use crate::why::{Reader, is_named_like_a_library};

pub fn check(
    machine: &Machine,
    distributions: &[Distribution],
    demands: &mut Demands,
) -> Vec<Finding> {
    let mut findings: Vec<_> =
        distributions.iter().filter_map(cpu_wheel).chain(cpu_conda_package(machine)).collect();
    let mut reader = Reader::new(machine);
    reader.lists_gpu_code = false;
    for package in distributions.iter().filter(|package| !package.is_nvidias()) {
        let libraries = package.files().filter(|file| is_named_like_a_library(file.path));
        let binaries: Vec<_> =
            libraries.map(|file| files::join(&package.site, file.path)).collect();
        let users: Vec<PathBuf> =
            binaries.iter().filter(|binary| needs_cuda(machine, binary)).cloned().collect();
        reader.read_many(&users, &binaries);
        demands.absorb(reader.take_demands(), &Subject::Package(package.name.clone()));
        // Many files of a package fail for one cause, and so have one fix.
        let mut own = reader.take_findings();
        let is_command = |finding: &Finding| finding.fix.as_ref().is_some_and(Fix::is_command);
        own.dedup_by(|later, first| {
            (later.code, &later.fix) == (first.code, &first.fix) && is_command(first)
        });
        findings.extend(own.into_iter().map(|finding| attribute(machine, finding, package)));
    }
    findings
}

fn attribute(machine: &Machine, mut finding: Finding, package: &Distribution) -> Finding {
    if finding.code == Code::NoGpuCode {
        finding.fix = Fix::fitting_build(machine, &package.name).or(finding.fix);
    }
    let worst = match finding.code {
        Code::DriverMissing | Code::DriverStub => return finding,
        // The package's Python code may load it by path first, which no file shows.
        Code::LibraryUnreachable => Severity::Warning,
        // Outside CUDA, a package's own code decides what it loads, and when.
        Code::LibraryMissing if finding.fix.is_none() => Severity::Info,
        _ => Severity::Error,
    };
    Finding { message: format!("{}: {}", package.name, finding.message), ..finding }.at_most(worst)
}

fn needs_cuda(machine: &Machine, path: &Path) -> bool {
    let Ok(binary) = Binary::open(path) else { return false };
    let is_cuda = |name: &String| catalog::identify_library(name, binary.platform().os()).is_some();
    binary.links().is_ok_and(|links| links.needed.iter().any(is_cuda))
// With the runtime linked statically, only its GPU code shows.
|| machine.hardware.is_known() && fatbin::has_gpu_code(&binary)
}

fn cpu_wheel(package: &Distribution) -> Option<Finding> {
    let lacks_gpu_code = || {
        !package
            .files()
            .any(|file| file.path.contains("torch_cuda") || file.path.contains("torch_hip"))
    };
    let is_from_conda =
        || package.site.ancestors().take(4).any(|prefix| conda_record(prefix).is_some());
    let is_cpu = package.version.contains("+cpu")
        || package.name == "torch"
            && package.files().next().is_some()
            && lacks_gpu_code()
            && !is_from_conda();
    let origin = if package.version.contains('+') {
        "a CPU-only index"
    } else {
        "an index whose build for this platform has no CUDA"
    };
    let message = format!(
        "{} {} is a CPU build, from {origin}; no driver or toolkit makes it use a GPU",
        package.name, package.version
    );
    is_cpu
        .then(|| Code::CpuOnlyBuild.warning(message).fix(Fix::WheelGpuBuild(package.name.clone())))
}

/// The name of PyTorch's record in a conda environment.
fn conda_record(prefix: &Path) -> Option<String> {
    let is_pytorch = |name: &str| {
        name.strip_prefix("pytorch-")
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    files::names(&prefix.join("conda-meta"), is_pytorch).ok()?.pop()
}

fn cpu_conda_package(machine: &Machine) -> Option<Finding> {
    let prefix = machine
        .system
        .path_var("CONDA_PREFIX")
        .or(machine.survey.python_prefix().map(Path::to_owned))?;
    let record = conda_record(&prefix).filter(|record| record.contains("cpu"))?;
    let newest = machine.hardware.driver.and_then(|_| machine.hardware.best_release(None));
    let release = newest.unwrap_or(Version::new(&[12]));
    let message = format!(
        "{} is a CPU build, which conda picks where it sees no GPU",
        record.trim_end_matches(".json")
    );
    Some(Code::CpuOnlyBuild.warning(message).fix(Fix::CondaGpuBuild(prefix, release)))
}
