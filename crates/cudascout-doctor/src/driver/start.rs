//! Checks that the driver initialises and sees a GPU, and explains why if it does not.

use std::path::{Path, PathBuf};

use cudascout_base::{Version, files};
use cudascout_catalog::compat::{self, Driver};
use cudascout_engine::Found;
use cudascout_hardware::{
    Gpu, HostKind, VISIBLE_DEVICES, is_slurm_job_without_gpu, kernel, list_gpus,
};

use super::{SLURM_ADVICE, container_advice};
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::probe::{ProbeFailure, run_with_limit};
use crate::severity::Severity;

const NOT_INITIALIZED: i32 = 3;
const NO_DEVICE: i32 = 100;
const INVALID_DEVICE: i32 = 101;
/// The last driver branch that supports GPUs older than Turing.
const LAST_BEFORE_TURING: u32 = 580;

/// Reports why this machine's driver does not work. With `--driver`, the user is asking about
/// another machine, so the finding is only a note.
pub fn check(machine: &Machine) -> Option<Finding> {
    let max_severity =
        if machine.assumed.driver.is_some() { Severity::Info } else { Severity::Error };
    Some(diagnose(machine)?.at_most(max_severity))
}

fn diagnose(machine: &Machine) -> Option<Finding> {
    let driver = machine.driver.as_ref()?;
    let Some(report) = &machine.driver_report else { return stale_module(machine, driver) };
    // If the driver initialises, a version mismatch with the kernel module does not matter.
    let failure = match report.gpus() {
        Ok(gpus) if gpus.is_empty() => return Some(no_gpu(machine)),
        Ok(gpus) => return prohibited(&gpus, &report.prohibited),
        Err(failure) => failure,
    };
    Some(match failure.code() {
        Some(NO_DEVICE) => hidden_gpus(machine)
            .or_else(|| stale_module(machine, driver))
            .unwrap_or_else(|| no_gpu(machine)),
        Some(NOT_INITIALIZED) => {
            mig_without_instance(machine).unwrap_or_else(|| failed(machine, driver, failure))
        }
        Some(INVALID_DEVICE) => {
            hidden_gpus(machine).unwrap_or_else(|| failed(machine, driver, failure))
        }
        _ if failure.is_mismatch() => mismatch(machine, driver, failure),
        _ => failed(machine, driver, failure),
    })
}

/// Returns a description of a failure, which completes "the driver ...", and advice on fixing it.
pub fn explain(machine: &Machine, failure: &ProbeFailure) -> (String, String) {
    if let Some(status) = failure.code().and_then(compat::status) {
        let advice = if status.needs_fix_on_host {
            advice_for_host(machine, status.advice)
        } else {
            status.advice.to_owned()
        };
        return (format!("{failure}: {}", status.cause), advice);
    }
    let advice = match failure {
        ProbeFailure::TimedOut(_) => {
            "see whether nvidia-smi hangs too, and read `dmesg | grep Xid`; a reboot resets the GPU"
        }
        ProbeFailure::NotLoaded(_) => "install the driver again, with all of its libraries",
        _ => "reboot, or else install the driver again",
    };
    (failure.to_string(), advice_for_host(machine, advice))
}

/// Adapts advice for a Linux server to this machine. WSL, Windows and Jetson get their own advice,
/// and in a container it applies to the host.
fn advice_for_host(machine: &Machine, advice: &str) -> String {
    let advice = match machine.hardware.kind {
        HostKind::Server => advice,
        HostKind::Wsl => {
            "run `wsl --shutdown`; if the error persists, install the driver on Windows again"
        }
        HostKind::Windows => "restart Windows; if the error persists, install the driver again",
        HostKind::Tegra => "reboot; if the error persists, install JetPack's nvidia-l4t-cuda again",
    };
    let place = if machine.hardware.is_container { "on the container's host, " } else { "" };
    format!("{place}{advice}")
}

fn failed(machine: &Machine, driver: &Found, failure: &ProbeFailure) -> Finding {
    let (reason, advice) = explain(machine, failure);
    let message = format!("the driver in {} {reason}", driver.path().display());
    match failure {
        ProbeFailure::NotRun(_) => Code::Unchecked.warning(message),
        _ => Code::DriverFailed.error(message).advice(advice),
    }
}

/// Returns the finding for a driver library that refuses to work with the loaded kernel module.
fn mismatch(machine: &Machine, driver: &Found, failure: &ProbeFailure) -> Finding {
    let mut finding = Finding { code: Code::DriverMismatch, ..failed(machine, driver, failure) };
    if let Some((library, module)) = differing_versions(machine, driver) {
        finding.message += &format!("; it is version {library}, but the kernel module is {module}");
    }
    // If another copy matches the kernel module, the failing one is a compatibility driver that
    // should be moved off the search path.
    let real = |path: &Path| machine.system.real_path(path).ok();

    let is_in_same_folder = |copy: &PathBuf| {
        real(copy).as_deref().and_then(Path::parent)
            == real(driver.path()).as_deref().and_then(Path::parent)
    };
    let other = machine.driver_matching_kernel_module().map(|other| other.path().to_owned());
    match other {
        Some(other) if is_in_same_folder(&other) => finding.advice(format_args!(
            "make libcuda.so.1 lead to {}; in a container, use an image without cuda-compat",
            other.display()
        )),
        Some(_) => finding.fix(Fix::remove_from_search_path(driver.path(), driver.via_value())),
        None if is_compat(driver) => {
            finding.fix(Fix::remove_from_search_path(driver.path(), driver.via_value()))
        }
        None => finding,
    }
}

/// Reports a driver library whose version differs from the kernel module's. This is for when the
/// driver could not be asked, or gave no specific error.
fn stale_module(machine: &Machine, driver: &Found) -> Option<Finding> {
    let (library, module) = differing_versions(machine, driver)?;
    let message = format!(
        "{} is version {library}, but the kernel module is {module}",
        driver.path().display()
    );
    let finding = Code::DriverMismatch.error(message);
    if !is_compat(driver) {
        Some(finding.advice(advice_for_host(
            machine,
            "reboot, so that the new driver's kernel module is loaded",
        )))
    } else if library > module {
        // A compatibility driver is meant to be newer than the kernel module.
        None
    } else {
        Some(finding.fix(Fix::remove_from_search_path(driver.path(), driver.via_value())))
    }
}

fn differing_versions(machine: &Machine, driver: &Found) -> Option<(Version, Version)> {
    driver
        .version()
        .zip(kernel::module_version(&machine.system))
        .filter(|(library, module)| library != module)
}

/// Returns whether the driver is in a folder such as `cuda/compat`, which marks a compatibility
/// driver.
fn is_compat(driver: &Found) -> bool {
    driver
        .path()
        .ancestors()
        .skip(1)
        .take(2)
        .any(|folder| files::name_of(folder).contains("compat"))
}

/// Reports `CUDA_VISIBLE_DEVICES` as the cause, if the driver sees GPUs once it is unset.
fn hidden_gpus(machine: &Machine) -> Option<Finding> {
    let system = &machine.system;
    // Slurm hides the GPUs that belong to other jobs.
    let is_set_by_user = system.has_var(VISIBLE_DEVICES) && !is_slurm_job_without_gpu(system);
    let report = is_set_by_user.then(|| machine.prober.driver_with_every_gpu())?;
    let gpus = report.gpus().ok().filter(|gpus| !gpus.is_empty())?;
    let value = system.var(VISIBLE_DEVICES).unwrap_or_default();
    let message = format!(
        "{VISIBLE_DEVICES} is {value:?}, which leaves programs no GPU; without it they would see \
         {}",
        list_gpus(&gpus)
    );
    Some(Code::GpuMissing.warning(message).fix(Fix::Unset(vec![VISIBLE_DEVICES])))
}

/// Reports the GPUs at `indices`, whose compute mode "prohibited" lets no program use them.
fn prohibited(gpus: &[Gpu], indices: &[usize]) -> Option<Finding> {
    let names = list_gpus(indices.iter().map(|index| &gpus[*index]));
    let finding = Code::DriverFailed
        .error(format!("the compute mode of {names} is \"prohibited\", so no program can use it"))
        .advice("have root run `nvidia-smi -c DEFAULT`");
    let max_severity =
        if indices.len() == gpus.len() { Severity::Error } else { Severity::Warning };
    (!indices.is_empty()).then(|| finding.at_most(max_severity))
}

/// Reports that MIG (multi-instance GPU) is enabled but has no instance. No file shows whether MIG
/// is enabled, so nvidia-smi is asked.
fn mig_without_instance(machine: &Machine) -> Option<Finding> {
    let system = &machine.system;
    let mut smi = system.command(system.programs("nvidia-smi").next()?);
    smi.args(["--query-gpu=mig.mode.current", "--format=csv,noheader"]);
    let (_, modes) = run_with_limit(smi, machine.prober.limit).ok()?;
    let is_on = modes.lines().any(|mode| mode.trim() == "Enabled");
    (is_on && !kernel::has_mig_instance(system)).then(|| {
        Code::GpuMissing
            .error(
                "MIG is on, and no GPU instance has been made, so programs see no GPU; the \
                 driver is not at fault",
            )
            .advice(advice_for_host(
                machine,
                "have root make a GPU instance with `nvidia-smi mig -cgi PROFILE -C`, or turn \
                 MIG off with `nvidia-smi -mig 0`",
            ))
    })
}

/// Explains why the driver sees no GPU. It is an error only if the machine is known to have one.
fn no_gpu(machine: &Machine) -> Finding {
    let (system, hardware) = (&machine.system, &machine.hardware);
    let missing = |context: &str, advice: &str| {
        let severity =
            if machine.assumed.gpus.is_empty() { Severity::Warning } else { Severity::Info };
        Code::GpuMissing
            .error(format!("the driver sees no GPU{context}"))
            .advice(advice)
            .at_most(severity)
    };
    let failed = |cause: &str, advice: &str| {
        Code::DriverFailed
            .error(format!("the driver cannot reach this machine's GPU: {cause}"))
            .advice(advice)
    };
    let branch = hardware.driver.and_then(Driver::branch);
    if is_slurm_job_without_gpu(system) {
        return missing(" in this Slurm job, which asked for no GPU", SLURM_ADVICE);
    }
    if let Some(finding) = mig_without_instance(machine) {
        return finding;
    }
    match hardware.kind {
        _ if hardware.is_container => missing(" in this container", container_advice(machine)),
        HostKind::Tegra => failed(
            "on a Jetson, a user must be in the groups video and render",
            "run `sudo usermod -aG video,render $USER`, and log in again",
        ),
        HostKind::Wsl => missing(
            " under WSL",
            "see whether nvidia-smi lists a GPU on Windows; then run `wsl --update` and `wsl \
             --shutdown`",
        ),
        _ if !kernel::has_gpu_on_bus(system) => {
            missing("", "see whether `nvidia-smi -L` lists a GPU")
        }
        _ if branch > Some(LAST_BEFORE_TURING) && kernel::has_gpu_before_turing(system) => {
            Code::GpuUnsupported
                .error(
                    "this driver has dropped the GPUs before Turing, and this machine's GPU is \
                     one of those",
                )
                .advice(format_args!("install a driver of branch {LAST_BEFORE_TURING} or before"))
        }
        _ if kernel::has_open_module(system) && kernel::has_gpu_before_turing(system) => {
            Code::GpuUnsupported
                .error(
                    "the open kernel module drives no GPU before Turing, and this machine's GPU \
                     is one of those",
                )
                .advice("install the proprietary kernel module of the same driver, and reboot")
        }
        _ if kernel::has_module(system, "nouveau") => failed(
            "the nouveau driver is using the GPU",
            "put `blacklist nouveau` in /etc/modprobe.d, rebuild the initramfs, and reboot",
        ),
        // The open kernel module does not stay loaded if it supports none of the GPUs.
        _ if !kernel::has_module(system, "nvidia") && kernel::has_gpu_before_turing(system) => {
            failed(
                "its kernel module is not loaded",
                "run `sudo modprobe nvidia`; this GPU is older than Turing, so that must be the \
                 proprietary module, and not the open one",
            )
        }
        _ if !kernel::has_module(system, "nvidia") => failed(
            "its kernel module is not loaded",
            "run `sudo modprobe nvidia`; if that fails, build the module for this kernel (DKMS), \
             and sign it for Secure Boot",
        ),
        _ if !system.under_sysroot("/dev/nvidiactl").exists() => {
            failed("/dev/nvidiactl is missing", "run `sudo nvidia-modprobe -c 0 -u`")
        }
        _ => failed(
            "the kernel module does not offer the GPU to this user",
            "read `dmesg | grep NVRM`, and see that this user may open /dev/nvidia*; Blackwell \
             needs the open module",
        ),
    }
}
