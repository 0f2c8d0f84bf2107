//! The driver's library, its kernel module, and the GPUs.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_binary::Loader;
use cudascout_catalog::arch::{Sm, parse_gpus};
use cudascout_catalog::compat;
use cudascout_engine::Found;
use cudascout_engine::prelude::*;

use crate::finding::{Code, Finding, Severity};
use crate::fix::{stub_in_reach, without_folder};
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
    let gpus = prober.ask("driver").unwrap_or_else(|failure| {
        let code =
            if failure.contains("error 80") { Code::DriverMismatch } else { Code::DriverFailed };
        findings.push(
            code.error(format!("the driver in {} {failure}", driver.path().display()))
                .advice("reboot, or else install the driver again"),
        );
        String::new()
    });
    (findings, parse_gpus(&gpus).unwrap_or_default())
}

/// Only a warning, since build machines have none; and of no concern when one is stated.
pub fn missing(machine: &Machine) -> Finding {
    let finding = Code::DriverMissing
        .warning("no NVIDIA driver was found, so code can be built here but not run on a GPU");
    let finding = finding
        .advice("to use a GPU, install NVIDIA's driver; in a container, start it with --gpus all");
    finding.at_most(if machine.stated.driver.is_some() {
        Severity::Info
    } else {
        Severity::Warning
    })
}

pub fn too_old(machine: &Machine, major: u32, what: &str) -> Option<Finding> {
    let oldest = compat::oldest_driver_for(major)?;
    let driver = machine.driver_version().filter(|driver| driver.major() < oldest)?;
    let older = compat::newest_release_for(driver)
        .map(|release| format!(", or use builds for CUDA {}", release.major()));
    let message =
        format!("{what} is for CUDA {major}, which needs driver {oldest} or later, not {driver}");
    Some(
        Code::DriverTooOld
            .error(message)
            .advice(format_args!("upgrade the driver{}", older.unwrap_or_default())),
    )
}

/// Programs ask for either name, and the two can lead to different files.
fn wrong_copies(machine: &Machine) -> Vec<Finding> {
    let (loader, wsl) = (Loader::new(&machine.system), machine.system.rooted("/usr/lib/wsl/lib"));
    let fault = |name: &str| {
        let file = loader.resolve(name)?;
        if let Some(stub) = stub_in_reach(machine, Code::DriverStub, &file.path, file.via) {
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
        true => Some(without_folder(
            machine,
            Code::DriverMismatch
                .error(message + "; a compatibility driver serves only older modules"),
            driver.path(),
            driver.via(),
        )),
        false => Some(
            Code::DriverMismatch.error(message).advice("reboot, so that the new module is loaded"),
        ),
    }
}
