//! The driver's library, its kernel module, and the GPUs.

use std::path::Path;

use cudascout_base::{Version, distinct, files};
use cudascout_binary::Loader;
use cudascout_catalog::arch::Sm;
use cudascout_engine::Found;
use cudascout_engine::prelude::*;

use crate::driver::{missing, stub_in_reach, too_old};
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::probe::ProbeFailure;
use crate::{Machine, Prober};

pub fn check(machine: &Machine, prober: &Prober) -> (Vec<Finding>, Vec<Sm>) {
    let mut findings = wrong_copies(machine);
    let toolkit = machine.release();
    findings.extend(
        toolkit.and_then(|release| too_old(machine, release.major(), "the selected toolkit")),
    );
    let Some(driver) = &machine.driver else {
        findings.push(missing(machine));
        return (findings, Vec::new());
    };
    findings.extend(module_mismatch(machine, driver));
    if machine.system.is_cross() {
        return (findings, Vec::new());
    }
    let gpus = prober.gpus().unwrap_or_else(|failure| {
        let code = match failure {
            ProbeFailure::Status { code: 803 | 804, .. } => Code::DriverMismatch,
            _ => Code::DriverFailed,
        };
        let message = format!("the driver in {} {failure}", driver.path().display());
        findings.push(code.error(message).advice("reboot, or else install the driver again"));
        Vec::new()
    });
    (findings, distinct(gpus.into_iter().map(Sm::plain)))
}

/// Programs ask for either name, and the two can lead to different files.
fn wrong_copies(machine: &Machine) -> Vec<Finding> {
    let (loader, wsl) = (Loader::new(&machine.system), machine.system.rooted("/usr/lib/wsl/lib"));
    let fault = |name: &str| {
        let file = loader.resolve(name)?;
        if let Some(stub) = stub_in_reach(Code::DriverStub, &file) {
            return Some(stub);
        }
        let path = file.path.display();
        let is_native = wsl.join("libcuda.so.1").exists() && !file.path.starts_with(&wsl);
        let message = format!(
            "{path} is a Linux driver, which cannot work under WSL, and hides the one in {}",
            wsl.display()
        );
        is_native.then(|| {
            Code::DriverMismatch
                .error(message)
                .advice(format_args!("remove the package that `dpkg -S {path}` names"))
        })
    };
    ["libcuda.so.1", "libcuda.so"].into_iter().find_map(fault).into_iter().collect()
}

fn module_mismatch(machine: &Machine, driver: &Found) -> Option<Finding> {
    let read = |path| files::read_text(&machine.system.rooted(path), 4096);
    let from_proc = || {
        read("/proc/driver/nvidia/version")?
            .split_whitespace()
            .find_map(|word| word.parse().ok().filter(|v: &Version| v.minor().is_some()))
    };
    let module: Version =
        read("/sys/module/nvidia/version").and_then(|text| text.parse().ok()).or_else(from_proc)?;
    let library = driver.version().filter(|library| library.numbers() != module.numbers())?;
    let message = format!(
        "{} is version {library}, but the kernel module is {module}",
        driver.path().display()
    );
    let is_compat = |path: &Path| {
        path.parent().is_some_and(|folder| {
            files::name_of(folder).contains("compat") || folder.ends_with("compat/lib")
        })
    };
    match is_compat(driver.path()) {
        // That is what a compatibility driver is for. Whether the GPU allows it, the probe tells.
        true if library > module => None,
        true => Some(
            Code::DriverMismatch
                .error(message + "; a compatibility driver serves only older modules")
                .fix(Fix::hide(driver.path(), driver.led_by())),
        ),
        false => Some(
            Code::DriverMismatch.error(message).advice("reboot, so that the new module is loaded"),
        ),
    }
}
