//! Finds packages that were built without CUDA.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_catalog as catalog;
use cudascout_catalog::compat::pytorch::is_companion;

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::Distribution;

/// Warns of a wheel that is a CPU build: one with `+cpu` in its version, or a PyTorch without GPU
/// libraries.
pub fn cpu_wheel(machine: &Machine, package: &Distribution) -> Option<Finding> {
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
    // The CPU build of a companion, such as torchvision, is replaced together with PyTorch.
    let is_replaceable = (package.name == "torch" || is_companion(&package.name))
        && !machine.hardware.gpus.is_empty();
    let fix = || {
        is_replaceable
            .then(|| Fix::fitting_torch(machine))
            .flatten()
            .unwrap_or(Fix::WheelGpuBuild(package.name.clone()))
    };
    is_cpu.then(|| Finding {
        package: Some(package.name.clone()),
        ..Code::CpuOnlyBuild.warning(message).fix(fix())
    })
}

/// Warns of a CPU-only package, such as `onnxruntime`, whose CUDA package is not installed.
pub fn without_gpu_package(machine: &Machine, package: &Distribution) -> Option<Finding> {
    let for_gpu = catalog::gpu_package_for(&package.name)?;
    let is_installed = |installed: &Distribution| {
        installed.catalog_entry().is_some_and(|known| std::ptr::eq(known, for_gpu))
    };
    // These packages are often dependencies for small CPU jobs, as onnxruntime is for
    // faster-whisper.
    if machine.distributions().iter().any(is_installed) || machine.is_dependency(package) {
        return None;
    }
    let build = machine
        .wanted_release()
        .and_then(|release| Fix::build_for(machine, for_gpu, release.major()));
    let remove =
        for_gpu.replaces_cpu_package.then(|| Fix::RemoveWheels(vec![package.name.clone()]));
    let fix = build.and_then(|build| Fix::merged(remove.into_iter().chain([build])));
    let message = format!(
        "{} {} runs on the CPU alone, and its package for CUDA is not installed",
        package.name, package.version
    );
    Some(Code::CpuOnlyBuild.warning(message).fix(fix.filter(|_| machine.conda_prefix().is_none())))
}

/// Returns the name of PyTorch's file in the `conda-meta` folder of a conda environment.
fn conda_record(prefix: &Path) -> Option<String> {
    let is_pytorch = |name: &str| {
        name.strip_prefix("pytorch-")
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    files::names(&prefix.join("conda-meta"), is_pytorch).ok()?.pop()
}

/// Warns if the conda environment has a CPU build of PyTorch.
pub fn cpu_conda_package(machine: &Machine) -> Option<Finding> {
    let prefix = machine
        .survey
        .python_prefix()
        .map(Path::to_owned)
        .or_else(|| machine.system.path_var("CONDA_PREFIX"))?;
    let record = conda_record(&prefix).filter(|record| record.contains("cpu"))?;
    let newest = machine.hardware.driver.and_then(|_| machine.hardware.best_release(None));
    let release = newest.unwrap_or(Version::new(&[12]));
    let message = format!(
        "{} is a CPU build, which conda picks where it sees no GPU",
        record.trim_end_matches(".json")
    );
    Some(Code::CpuOnlyBuild.warning(message).fix(Fix::CondaGpuBuild(prefix, release)))
}
