//! Checks that the compilers can build for the GPUs, and that the driver can load their PTX.

use cudascout_base::{Version, files};
use cudascout_binary::compiler_release;
use cudascout_catalog::compat::{self, Support};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::{Found, Toolkit};
use cudascout_hardware::{Gpu, Incompatibility, list_gpus};

use crate::driver;
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::packages::Torch;
use crate::python::Distribution;
use crate::severity::Severity;

/// A copy of ptxas that a Python package bundles, and runs when it compiles a kernel.
struct BundledPtxas {
    /// The program's path, relative to `site-packages`.
    path: &'static str,
    /// The environment variable that makes the package use another ptxas.
    variable: &'static str,
    /// The lowest compute capability for which the package uses this ptxas.
    min_gpu: u32,
    /// The first version of the package that uses this ptxas from `min_gpu` on.
    min_version: [u32; 2],
}

const PTXAS: BundledPtxas = BundledPtxas {
    path: "triton/backends/nvidia/bin/ptxas",
    variable: "TRITON_PTXAS_PATH",
    min_gpu: 0,
    min_version: [0, 0],
};
const BLACKWELL: BundledPtxas = BundledPtxas {
    path: "triton/backends/nvidia/bin/ptxas-blackwell",
    variable: "TRITON_PTXAS_BLACKWELL_PATH",
    min_gpu: 100,
    ..PTXAS
};

/// Triton's copies of ptxas. The first entry that applies is the one that Triton uses.
const TRITON_PTXAS: [BundledPtxas; 3] =
    [BundledPtxas { min_gpu: 90, min_version: [3, 9], ..BLACKWELL }, BLACKWELL, PTXAS];

pub fn check(machine: &Machine) -> Vec<Finding> {
    let toolkit = machine.survey.toolkit().map(Toolkit::for_building).ok();
    let pick = |kind, name| toolkit.as_ref()?.pick(catalog::entry(kind, name));
    let (nvcc, nvrtc) = (pick(Kind::Tool, "nvcc"), pick(Kind::Lib, "nvrtc"));
    let mut findings =
        Vec::from_iter(nvcc.as_ref().and_then(|nvcc| nvcc_older_than_gpu(machine, nvcc)));
    findings.extend(ptx_newer_than_driver(machine, [("nvcc", nvcc), ("NVRTC", nvrtc)]));
    for package in machine.distributions().iter().filter(|package| package.name.ends_with("triton"))
    {
        let gpus = machine.hardware.gpus.iter();
        findings.extend(gpus.filter_map(|gpu| {
            check_triton_ptxas(machine, package, gpu, pick(Kind::Tool, "ptxas"))
        }));
    }
    findings
}

/// Reports an nvcc that is too old to build for one of the GPUs.
fn nvcc_older_than_gpu(machine: &Machine, nvcc: &Found) -> Option<Finding> {
    let release = nvcc.own_release()?;
    let incompatibilities = machine.hardware.incompatibilities(release);
    let gpus = incompatibilities.iter().find_map(|incompatibility| {
        if let Incompatibility::Predates(gpus) = incompatibility { Some(gpus) } else { None }
    })?;
    let message = format!(
        "{} is for CUDA {release}, and cannot build for {}",
        nvcc.path().display(),
        list_gpus(gpus)
    );
    // An nvcc from another installation than the selected one may never be run.
    let numbers: Vec<_> = gpus.iter().map(|gpu| gpu.number).collect();
    let severity =
        if nvcc.is_borrowed() { Severity::Warning } else { machine.severity_on(&numbers) };
    let fix = Fix::fitting_toolkit(machine);
    Some(
        Code::GpuUnsupported
            .error(message)
            .fix(fix.unwrap_or(Fix::Advice("use a newer CUDA".to_owned())))
            .at_most(severity),
    )
}

/// Reports the compilers whose PTX is too new for the driver, though their native code runs.
fn ptx_newer_than_driver(
    machine: &Machine,
    compilers: [(&str, Option<Found>); 2],
) -> Option<Finding> {
    let too_new = |(name, compiler): (_, Option<Found>)| {
        let release = compiler?.own_release()?;
        let incompatibilities = machine.hardware.incompatibilities(release);
        let incompatibility = incompatibilities.last().filter(|last| {
            matches!(last, Incompatibility::PtxTooNew(..)) && !incompatibilities[0].is_fatal()
        })?;
        Some((name, release, incompatibility.clone()))
    };
    let affected: Vec<_> = compilers.into_iter().filter_map(too_new).collect();
    let (_, release, incompatibility) = affected.first()?;
    let names: Vec<_> = affected.iter().map(|(name, ..)| *name).collect();
    let message = format!(
        "CUDA {release} {incompatibility}: native code runs, but PTX from its {} does not load",
        names.join(" or ")
    );
    // PyTorch dictates this CUDA release, so no other is suggested. It has NVRTC generate native
    // code, so NVRTC's PTX does not matter to it.
    if Torch::installed(machine).is_some_and(|torch| torch.cuda == Some(*release)) {
        let max_severity = if names == ["NVRTC"] { Severity::Info } else { Severity::Warning };
        return Some(
            Code::DriverTooOld
                .warning(message)
                .advice(driver::upgrade(machine))
                .at_most(max_severity),
        );
    }
    let older = machine.hardware.best_release(Some(release.major())).filter(|best| best < release);
    let older = older.map(|best| format!(", or use CUDA {best}")).unwrap_or_default();
    Some(Code::DriverTooOld.warning(message).advice(driver::upgrade(machine) + &older))
}

/// Reports if the ptxas that Triton, which is `package`, would run cannot build for `gpu`.
fn check_triton_ptxas(
    machine: &Machine,
    package: &Distribution,
    gpu: &Gpu,
    toolkit_ptxas: Option<Found>,
) -> Option<Finding> {
    let bundled = |candidate: &BundledPtxas| files::join(&package.site, candidate.path);
    let version =
        Version::parse_exact(package.version.split('+').next()?).unwrap_or(Version::new(&[0, 0]));
    let candidate = TRITON_PTXAS.iter().find(|candidate| {
        gpu.number >= candidate.min_gpu
            && version >= Version::new(&candidate.min_version)
            && bundled(candidate).exists()
    })?;
    let ptxas = machine.system.path_var(candidate.variable).unwrap_or_else(|| bundled(candidate));
    // Triton passes ptxas the compute capability that the driver reports. So a ptxas of CUDA 12,
    // which knows Thor under another number, cannot build for Thor.
    let knows_gpu = |release: Version| {
        compat::release(release).is_none_or(|known| known.targets().contains(&gpu.number))
    };
    let release = compiler_release(&ptxas).filter(|release| !knows_gpu(*release))?;
    let message = format!(
        "{} {} compiles with {}, which is for CUDA {release} and cannot build for {gpu}; {} \
         selects another ptxas",
        package.name,
        package.version,
        ptxas.display(),
        candidate.variable
    );
    let fix = match toolkit_ptxas.filter(|ptxas| ptxas.own_release().is_some_and(knows_gpu)) {
        _ if compiler_release(&bundled(candidate)).is_some_and(knows_gpu) => {
            Fix::Unset(vec![candidate.variable])
        }
        Some(ptxas) => Fix::Set(candidate.variable, ptxas.path().into()),
        None => Fix::Advice(format!(
            "set {} to a ptxas that can build for this GPU, or use another version of {}",
            candidate.variable, package.name
        )),
    };
    // If the GPU is too old for this ptxas, it is too old for Triton, which may never be used.
    let is_dropped = compat::support(release, gpu.number) == Some(Support::Dropped);
    (!is_dropped).then(|| {
        Code::GpuUnsupported.error(message).fix(fix).at_most(machine.severity_on(&[gpu.number]))
    })
}
