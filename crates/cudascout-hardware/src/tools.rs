//! Asking the driver through NVIDIA's own programs. A build script has no other child to ask in.

use std::path::Path;
use std::process::{Command, Stdio};

use cudascout_base::{System, Version};
use cudascout_catalog::compat::{self, Driver};

use crate::gpu::{self, Gpu};
use crate::model::Hardware;
use crate::platform::HostKind;

/// Adds what nvcc's `device_query` program says, or else `nvidia-smi`.
pub fn ask_tools(hardware: Hardware, system: &System, device_query: &Path) -> Hardware {
    if system.is_cross() {
        return hardware;
    }
    // It prints the visible GPUs as `80,86`.
    let queried = output_of(&mut system.command(device_query)).and_then(|text| {
        text.trim().split(',').map(|number| number.parse().ok().map(Gpu::of)).collect()
    });
    let is_driver_known = hardware.driver.is_some_and(|driver| driver.cuda.is_some());
    if queried.is_some() && is_driver_known {
        return hardware.told(None, queried);
    }
    let (listed, version) = ask_smi(system).unzip();
    // Jetson's driver versions follow no desktop branch.
    let version =
        version.flatten().filter(|_| !is_driver_known && hardware.kind != HostKind::Tegra);
    let driver = version.map(Driver::of_version).or(hardware.driver);
    Hardware { driver, ..hardware }
        .told(None, queried.or(listed.map(|all| gpu::visible(system, all))))
}

/// All the GPUs, hidden or not, and the driver's version.
fn ask_smi(system: &System) -> Option<(Vec<Gpu>, Option<Version>)> {
    let smi = system.programs("nvidia-smi").next()?;
    let ask = |fields: &str| {
        output_of(
            system.command(&smi).arg(format!("--query-gpu={fields}")).arg("--format=csv,noheader"),
        )
    };
    // Drivers before 510 do not know the last field.
    let table =
        ask("name,uuid,driver_version,compute_cap").or_else(|| ask("name,uuid,driver_version"))?;
    let (mut gpus, mut version) = (Vec::new(), None);
    for line in table.lines() {
        let fields: Vec<_> = line.split(',').map(str::trim).collect();
        let [name, uuid, driver, capability @ ..] = &fields[..] else { return None };
        let stated = capability.first().and_then(|text| text.replace('.', "").parse().ok());
        let number = stated.or_else(|| compat::gpu_named(name).ok())?;
        gpus.push(Gpu { number, name: Some((*name).to_owned()), uuid: Some((*uuid).to_owned()) });
        version = Version::exact(driver);
    }
    Some((gpus, version))
}

fn output_of(command: &mut Command) -> Option<String> {
    let output =
        command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
