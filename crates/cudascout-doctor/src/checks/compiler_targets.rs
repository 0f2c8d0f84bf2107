//! Whether the compilers can build for the GPUs, and the driver can load the PTX that they write.

use cudascout_base::{Version, files};
use cudascout_binary::compiler_release;
use cudascout_catalog::compat::{self, Support};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::{Found, Toolkit};
use cudascout_hardware::{Gpu, Misfit, list_gpus};

use crate::driver;
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::packages::Torch;
use crate::python::Distribution;
use crate::severity::Severity;

/// A ptxas that a Python package brings, and runs when it compiles a kernel.
struct Assembler {
    /// In `site-packages`.
    path: &'static str,
    /// The variable that names another.
    variable: &'static str,
    /// The oldest GPU that it is run for.
    from: u32,
    /// The first version of the package that does so.
    since: [u32; 2],
}

const PTXAS: Assembler = Assembler {
    path: "triton/backends/nvidia/bin/ptxas",
    variable: "TRITON_PTXAS_PATH",
    from: 0,
    since: [0, 0],
};
const BLACKWELL: Assembler = Assembler {
    path: "triton/backends/nvidia/bin/ptxas-blackwell",
    variable: "TRITON_PTXAS_BLACKWELL_PATH",
    from: 100,
    ..PTXAS
};

/// Triton's, the more particular first.
const ASSEMBLERS: [Assembler; 3] =
    [Assembler { from: 90, since: [3, 9], ..BLACKWELL }, BLACKWELL, PTXAS];

pub fn check(machine: &Machine) -> Vec<Finding> {
    let toolkit = machine.survey.toolkit().map(Toolkit::for_building).ok();
    let pick = |kind, name| toolkit.as_ref()?.pick(catalog::entry(kind, name));
    let (nvcc, nvrtc) = (pick(Kind::Tool, "nvcc"), pick(Kind::Lib, "nvrtc"));
    let mut findings = Vec::from_iter(nvcc.as_ref().and_then(|nvcc| older_than_gpu(machine, nvcc)));
    findings.extend(newer_than_driver(machine, [("nvcc", nvcc), ("NVRTC", nvrtc)]));
    for package in machine.distributions().iter().filter(|package| package.name.ends_with("triton"))
    {
        let each = machine.hardware.gpus.iter();
        findings.extend(
            each.filter_map(|gpu| own_assembler(machine, package, gpu, pick(Kind::Tool, "ptxas"))),
        );
    }
    findings
}

fn older_than_gpu(machine: &Machine, nvcc: &Found) -> Option<Finding> {
    let release = nvcc.own_release()?;
    let misfits = machine.hardware.misfits(release);
    let gpus = misfits
        .iter()
        .find_map(|misfit| if let Misfit::Predates(gpus) = misfit { Some(gpus) } else { None })?;
    let message = format!(
        "{} is of CUDA {release}, and cannot build for {}",
        nvcc.path().display(),
        list_gpus(gpus)
    );
    // One that is only borrowed may never be run.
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

fn newer_than_driver(machine: &Machine, compilers: [(&str, Option<Found>); 2]) -> Option<Finding> {
    let too_new = |(name, compiler): (_, Option<Found>)| {
        let release = compiler?.own_release()?;
        let misfits = machine.hardware.misfits(release);
        let misfit = misfits
            .last()
            .filter(|last| matches!(last, Misfit::PtxTooNew(..)) && !misfits[0].is_fatal())?;
        Some((name, release, misfit.clone()))
    };
    let affected: Vec<_> = compilers.into_iter().filter_map(too_new).collect();
    let (_, release, misfit) = affected.first()?;
    let names: Vec<_> = affected.iter().map(|(name, ..)| *name).collect();
    let message = format!(
        "CUDA {release} {misfit}: native code runs, but PTX from its {} does not load",
        names.join(" or ")
    );
    // PyTorch has chosen the release, and has its NVRTC write native code.
    if Torch::installed(machine).is_some_and(|torch| torch.cuda == Some(*release)) {
        let worst = if names == ["NVRTC"] { Severity::Info } else { Severity::Warning };
        return Some(
            Code::DriverTooOld.warning(message).advice(driver::upgrade(machine)).at_most(worst),
        );
    }
    let older = machine.hardware.best_release(Some(release.major())).filter(|best| best < release);
    let older = older.map(|best| format!(", or use CUDA {best}")).unwrap_or_default();
    Some(Code::DriverTooOld.warning(message).advice(driver::upgrade(machine) + &older))
}

fn own_assembler(
    machine: &Machine,
    package: &Distribution,
    gpu: &Gpu,
    toolkit_ptxas: Option<Found>,
) -> Option<Finding> {
    let bundled = |assembler: &Assembler| files::join(&package.site, assembler.path);
    let version =
        Version::exact(package.version.split('+').next()?).unwrap_or(Version::new(&[0, 0]));
    let assembler = ASSEMBLERS.iter().find(|assembler| {
        gpu.number >= assembler.from
            && version >= Version::new(&assembler.since)
            && bundled(assembler).exists()
    })?;
    let ptxas = machine.system.path_var(assembler.variable).unwrap_or_else(|| bundled(assembler));
    // It is given the number that the driver reports, so CUDA 12's name for Thor does not help.
    let knows_gpu = |release: Version| {
        compat::release(release).is_none_or(|known| known.targets().contains(&gpu.number))
    };
    let release = compiler_release(&ptxas).filter(|release| !knows_gpu(*release))?;
    let message = format!(
        "{} {} compiles with {}, which is of CUDA {release} and cannot build for {gpu}; {} names another",
        package.name,
        package.version,
        ptxas.display(),
        assembler.variable
    );
    let fix = match toolkit_ptxas.filter(|ptxas| ptxas.own_release().is_some_and(knows_gpu)) {
        _ if compiler_release(&bundled(assembler)).is_some_and(knows_gpu) => {
            Fix::Unset(vec![assembler.variable])
        }
        Some(ptxas) => Fix::Set(assembler.variable, ptxas.path().into()),
        None => Fix::Advice(format!(
            "set {} to a ptxas that can, or use another {}",
            assembler.variable, package.name
        )),
    };
    // A GPU that is too old for it is too old for the package, which may never be used.
    let is_dropped = compat::support(release, gpu.number) == Some(Support::Dropped);
    (!is_dropped).then(|| {
        Code::GpuUnsupported.error(message).fix(fix).at_most(machine.severity_on(&[gpu.number]))
    })
}
