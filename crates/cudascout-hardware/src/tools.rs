//! Queries the driver by running NVIDIA's programs. This is for build scripts, which have no
//! cudascout executable to query it in a child process.

use std::path::Path;
use std::process::{Command, Stdio};

use cudascout_base::{System, Version};
use cudascout_catalog::compat::{self, Driver};

use crate::gpu::{self, Gpu};
use crate::model::Hardware;
use crate::platform::HostKind;

/// Updates `hardware` with the GPUs that nvcc's helper program `device_query` reports. If that
/// fails or the driver is still unknown, `nvidia-smi` is run too.
pub fn query_tools(hardware: Hardware, system: &System, device_query: &Path) -> Hardware {
    if system.is_cross() {
        return hardware;
    }
    // `device_query` prints the compute capabilities of the visible GPUs, as in `80,86`.
    let queried = output_of(&mut system.command(device_query)).and_then(|text| {
        text.trim().split(',').map(|number| number.parse().ok().map(Gpu::of)).collect()
    });
    let is_driver_known = hardware.driver.is_some_and(|driver| driver.cuda.is_some());
    if queried.is_some() && is_driver_known {
        return hardware.with_driver_report(None, queried);
    }
    let (listed, version) = query_nvidia_smi(system).unzip();
    // A Jetson's driver version is ignored, since it does not follow the desktop branches and so
    // implies no CUDA release.
    let uses_version = !is_driver_known && hardware.kind != HostKind::Tegra;
    let version = if uses_version { version.flatten() } else { None };
    let driver = version.map(Driver::of_version).or(hardware.driver);
    Hardware { driver, ..hardware }
        .with_driver_report(None, queried.or(listed.map(|all| gpu::visible(system, all))))
}

/// Runs `nvidia-smi`, and returns the driver's version and all GPUs, even those that
/// `CUDA_VISIBLE_DEVICES` hides.
fn query_nvidia_smi(system: &System) -> Option<(Vec<Gpu>, Option<Version>)> {
    let smi = system.programs("nvidia-smi").next()?;
    let query = |fields: &str| {
        output_of(
            system.command(&smi).arg(format!("--query-gpu={fields}")).arg("--format=csv,noheader"),
        )
    };
    // Drivers before 510 do not support the `compute_cap` field.
    let table = query("name,uuid,driver_version,compute_cap")
        .or_else(|| query("name,uuid,driver_version"))?;
    let (mut gpus, mut version) = (Vec::new(), None);
    for line in table.lines() {
        let fields: Vec<_> = line.split(',').map(str::trim).collect();
        let [name, uuid, driver, capability @ ..] = &fields[..] else { return None };
        let reported = capability.first().and_then(|text| text.replace('.', "").parse().ok());
        let number = reported.or_else(|| compat::gpu_named(name).ok())?;
        gpus.push(Gpu { number, name: Some((*name).to_owned()), uuid: Some((*uuid).to_owned()) });
        version = Version::parse_exact(driver);
    }
    Some((gpus, version))
}

fn output_of(command: &mut Command) -> Option<String> {
    let output =
        command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
