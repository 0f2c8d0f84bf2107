//! Findings and advice about the driver, shared by `why` and `doctor`.

pub mod start;

use std::path::Path;

use cudascout_base::files;
use cudascout_binary::{Candidate, is_stub};
use cudascout_catalog::compat;
use cudascout_hardware::{Gpu, Hardware, HostKind, is_apptainer, is_slurm_job_without_gpu, kernel};

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::severity::Severity;

const SLURM_ADVICE: &str = "request a GPU, as with `--gres=gpu:1` on srun, salloc or sbatch";
const CONTAINER_ADVICE: &str = "start the container with `--gpus all` (Podman: `--device nvidia.com/gpu=all`), and with \
     `compute` in any NVIDIA_DRIVER_CAPABILITIES";

/// Returns advice on giving this container the host's GPUs and driver.
fn container_advice(machine: &Machine) -> &'static str {
    if is_apptainer(&machine.system) {
        "start the container with `--nv`, on a host that has a GPU"
    } else {
        CONTAINER_ADVICE
    }
}

/// Returns the finding for a machine without a driver. It is only a warning, since build machines
/// have none, and only a note if `--driver` describes another machine's.
pub fn missing(machine: &Machine) -> Finding {
    let (system, hardware) = (&machine.system, &machine.hardware);
    let (context, advice) = match hardware.kind {
        // A job without a GPU may be put on a node that has no driver.
        _ if is_slurm_job_without_gpu(system) && !kernel::has_module(system, "nvidia") => {
            (" in this Slurm job, which asked for no GPU", SLURM_ADVICE)
        }
        _ if hardware.is_container => (" in this container", container_advice(machine)),
        HostKind::Wsl => (
            " under WSL",
            "install NVIDIA's driver on Windows, and none in Linux; then run `wsl --shutdown`",
        ),
        HostKind::Tegra => {
            (" on this Jetson", "install JetPack's driver: sudo apt install nvidia-l4t-cuda")
        }
        _ if kernel::has_module(system, "nouveau") => {
            (", and nouveau has no CUDA", "install NVIDIA's own driver, and reboot")
        }
        _ if kernel::has_module(system, "nvidia") => {
            (" apart from its kernel module", "install the driver's CUDA library, libcuda")
        }
        _ if kernel::has_gpu_on_bus(system) => {
            (" for this machine's NVIDIA GPU", "install NVIDIA's driver, and reboot")
        }
        _ => {
            ("", "to use a GPU, install NVIDIA's driver; in a container, start it with --gpus all")
        }
    };
    let message = format!(
        "no NVIDIA driver was found{context}, so code can be built here but not run on a GPU"
    );
    let severity =
        if machine.assumed.driver.is_some() { Severity::Info } else { Severity::Warning };
    Code::DriverMissing.error(message).advice(advice).at_most(severity)
}

/// Returns the finding for a driver that is on disk, but not on the loader's search path.
pub fn not_on_search_path(driver: &Path) -> Finding {
    let message = format!("the driver in {} is not on the loader's search path", driver.display());
    let finding = Code::LibraryUnreachable.error(message);
    match (files::name_of(driver), driver.parent()) {
        ("libcuda.so.1" | "nvcuda.dll", _) | (_, None) => {
            finding.fix(Fix::add_to_search_path(driver))
        }
        (_, Some(folder)) => finding.advice(format_args!(
            "no libcuda.so.1 symlink points to the driver; make that link with `sudo ldconfig {}`",
            folder.display()
        )),
    }
}

/// Returns advice on getting `name`, if it is a library that comes with the driver, such as NVML.
pub fn advice_for_driver_library(machine: &Machine, name: &str) -> Option<String> {
    let capability = match name.split(".so").next()? {
        "libnvidia-ml" => "utility",
        "libnvidia-encode" | "libnvcuvid" | "libnvidia-opticalflow" => "video",
        "libnvoptix" => "graphics",
        _ => return None,
    };
    Some(if machine.hardware.is_container {
        format!(
            "this library is part of the driver: start the container with `{capability}` in \
             NVIDIA_DRIVER_CAPABILITIES"
        )
    } else {
        "this library is part of the driver: install the driver with all of its libraries"
            .to_owned()
    })
}

/// Returns advice on getting a newer driver, which depends on the kind of machine.
pub fn upgrade(machine: &Machine) -> String {
    let hardware = &machine.hardware;
    let advice = match hardware.kind {
        _ if hardware.gpus.iter().any(Gpu::is_tegra) => "move to a newer JetPack",
        _ if machine.assumed.driver.is_some() => "upgrade the driver",
        HostKind::Tegra => "move to a newer JetPack",
        HostKind::Wsl => "upgrade the driver on Windows",
        _ if hardware.is_container => "upgrade the driver on the container's host",
        _ => "upgrade the driver",
    };
    advice.to_owned()
}

/// Returns the advice to use the `cuda-compat` driver for a CUDA major, if NVIDIA supports that on
/// these GPUs and this driver.
pub fn compat_package(machine: &Machine, major: u32) -> Option<String> {
    let Hardware { gpus, driver, .. } = &machine.hardware;
    let is_supported = !gpus.is_empty()
        && gpus.iter().all(Gpu::is_for_data_centres)
        && (*driver)?.supports_forward_compat_to(major);
    is_supported
        .then(|| format!("put the driver of the package cuda-compat-{major}-0 on LD_LIBRARY_PATH"))
}

/// Reports each GPU that is newer than the driver, or that the driver no longer supports. This is
/// skipped if the real driver lists the real GPUs, which proves that it supports them.
pub fn unknown_gpus(machine: &Machine) -> Vec<Finding> {
    let is_assumed = machine.assumed.is_another_machine();
    let is_listed = machine.driver_report.as_ref().is_some_and(|report| report.gpus().is_ok());
    if is_listed && !is_assumed {
        return Vec::new();
    }
    let driver = machine.hardware.driver;
    let check_gpu = |gpu: &Gpu| {
        let (architecture, driver) = (compat::capability(gpu.number)?, driver?);
        let branch = driver.branch()?;
        match (architecture.first_driver, architecture.last_driver) {
            (Some(first), _) if branch < first => {
                let message = format!(
                    "the driver {driver} is older than {gpu}, which needs driver {first} or later"
                );
                Some(Code::DriverTooOld.error(message).advice(upgrade(machine)))
            }
            (_, Some(last)) if branch > last => {
                let message = format!(
                    "the driver {driver} has dropped {}, and cannot drive {gpu}",
                    architecture.generation
                );
                Some(Code::GpuUnsupported.error(message).advice(format_args!(
                    "install a driver of branch {last}, the last for this GPU"
                )))
            }
            _ => None,
        }
    };
    machine.hardware.gpus.iter().filter_map(check_gpu).collect()
}

/// Returns a finding if the file that the loader picks is a stub, which is only for linking.
pub fn stub_on_search_path(code: Code, Candidate { path, via }: &Candidate) -> Option<Finding> {
    let message = format!(
        "{} is a stub, which is for linking only, but {via} leads the loader to it",
        path.display()
    );
    is_stub(path).then(|| code.error(message).fix(Fix::remove_from_search_path(path, via)))
}
