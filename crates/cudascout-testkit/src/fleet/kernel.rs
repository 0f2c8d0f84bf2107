//! What a Linux kernel shows of a host, in `/proc`, `/sys` and `/dev`.
//!
//! The driver's files follow NVIDIA/open-gpu-kernel-modules, `kernel-open/nvidia/nv-procfs.c`. The
//! two wordings of the version are from <https://github.com/dylanaraps/neofetch/issues/876> and
//! <https://github.com/hyprwm/Hyprland/pull/6715>.

use super::{Gpu, Host, Module, Pci};
use crate::Machine;

const DEVICE_TREE: &str = "/sys/firmware/devicetree/base";
const BUILT: &str = "Tue Jan  7 17:35:12 UTC 2025";

pub fn install(host: &Host, machine: Machine) -> Machine {
    let Host { kernel, arch, .. } = host;
    let mut machine = machine
        .file("/proc/sys/kernel/osrelease", format!("{kernel}\n"))
        .file("/proc/version", format!("Linux version {kernel} (builder@host) #1 SMP {BUILT}\n"));
    if host.files.iter().any(|(path, _)| path.starts_with(DEVICE_TREE)) {
        machine = machine.link("/proc/device-tree", format!("..{DEVICE_TREE}"));
    }
    machine = host.other_devices.iter().fold(machine, device);

    let module = match host.module {
        Module::Windows => return machine,
        Module::Absent => None,
        Module::Nouveau => Some("nouveau"),
        Module::Proprietary | Module::Open | Module::Nvgpu => Some("nvidia"),
    };
    for (minor, gpu) in host.gpus.iter().enumerate() {
        let Some(pci) = &gpu.pci else { continue };
        let address = pci.address();
        machine = device(machine, pci);
        if let Some(module) = module {
            let link = format!("/sys/bus/pci/devices/{address}/driver");
            machine = machine
                .folder(&format!("/sys/bus/pci/drivers/{module}"))
                .link(&link, format!("../../drivers/{module}"));
        }
        if module == Some("nvidia") {
            let path = format!("/proc/driver/nvidia/gpus/{address}/information");
            machine = machine.file(&path, information(host, gpu, &address, minor));
        }
    }

    let version = host.module_version.unwrap_or(host.driver.version);
    let banner = match host.module {
        Module::Nouveau => return machine.file("/sys/module/nouveau/initstate", "live\n"),
        Module::Absent | Module::Windows => return machine,
        Module::Proprietary => format!("{arch} Kernel Module  {version}"),
        Module::Open | Module::Nvgpu => {
            format!("Open Kernel Module for {arch}  {version}  Release Build  (builder@host)")
        }
    };
    let banner =
        format!("NVRM version: NVIDIA UNIX {banner}  {BUILT}\nGCC version:  gcc version 12.3.0\n");
    let machine = match host.module {
        Module::Nvgpu => machine.file("/sys/module/nvgpu/initstate", "live\n"),
        _ => machine.file("/dev/nvidia-uvm", "").file("/dev/nvidia-uvm-tools", ""),
    };
    (0..host.gpus.len())
        .fold(machine, |machine, minor| machine.file(&format!("/dev/nvidia{minor}"), ""))
        .file("/dev/nvidiactl", "")
        .file("/proc/driver/nvidia/version", banner)
        .file("/sys/module/nvidia/initstate", "live\n")
        .file("/sys/module/nvidia/version", format!("{version}\n"))
}

fn device(machine: Machine, pci: &Pci) -> Machine {
    let folder = format!("/sys/bus/pci/devices/{}", pci.address());
    assert!(!machine.path(&folder).exists(), "two devices at {folder}: see `Gpu::on_bus`");
    machine
        .file(&format!("{folder}/vendor"), format!("{:#06x}\n", pci.vendor))
        .file(&format!("{folder}/device"), format!("{:#06x}\n", pci.device))
        .file(&format!("{folder}/class"), format!("{:#08x}\n", pci.class))
}

fn information(host: &Host, gpu: &Gpu, address: &str, minor: usize) -> String {
    let (name, uuid, version) = (gpu.name, gpu.uuid(), host.module_version);
    let firmware = match host.module {
        Module::Open => format!("GPU Firmware: \t {}\n", version.unwrap_or(host.driver.version)),
        _ => String::new(),
    };
    format!(
        "Model: \t\t {name}\nIRQ:   \t\t 154\nGPU UUID: \t {uuid}\nVideo BIOS: \t 90.00.00.00.01\n\
         Bus Type: \t PCIe\nDMA Size: \t 47 bits\nDMA Mask: \t 0x7fffffffffff\n\
         Bus Location: \t {address}\nDevice Minor: \t {minor}\n{firmware}GPU Excluded:\t No\n"
    )
}
