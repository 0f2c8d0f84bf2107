//! Reads what Linux reports about the GPUs and NVIDIA's kernel module in `/proc` and `/sys`.

use std::path::PathBuf;

use cudascout_base::{System, Version, files};
use cudascout_catalog::compat;

use crate::gpu::Gpu;

const PCI_DEVICES: &str = "/sys/bus/pci/devices";
/// The lowest PCI device id of a Turing GPU. NVIDIA's ids increase with each generation.
const FIRST_TURING_ID: u16 = 0x1e00;
const NVIDIA_VENDOR_ID: &str = "0x10de";
/// The PCI class of display controllers. NVSwitches and a card's audio device have NVIDIA's vendor
/// id too, but other classes.
const DISPLAY_CLASS: &str = "0x03";

/// Returns the version of NVIDIA's kernel module, if the module is loaded and reports one.
pub fn module_version(system: &System) -> Option<Version> {
    // Use only the banner's first line, since the second has gcc's version and on Jetson Thor the
    // first has no version at all.
    let banner = || Some(read(system, "/proc/driver/nvidia/version")?.lines().next()?.to_owned());
    let text = read(system, "/sys/module/nvidia/version").or_else(banner)?;
    text.split_whitespace()
        .filter_map(Version::parse_exact)
        .find(|version| version.minor().is_some())
}

/// Returns whether a kernel module of this name is loaded.
pub fn has_module(system: &System, name: &str) -> bool {
    ["/sys/module", "/proc/driver"]
        .iter()
        .any(|folder| system.under_sysroot(folder).join(name).exists())
}

/// Returns whether the loaded module is NVIDIA's open-source one, which supports no GPU older than
/// Turing.
pub fn has_open_module(system: &System) -> bool {
    read(system, "/proc/driver/nvidia/version")
        .is_some_and(|banner| banner.contains("Open Kernel Module"))
}

/// Returns whether some GPU has a MIG compute instance. In these files, MIG mode without an
/// instance looks the same as MIG being off.
pub fn has_mig_instance(system: &System) -> bool {
    let subfolders = |folder: PathBuf, start: &str| {
        let names = files::names(&folder, |name| name.starts_with(start)).unwrap_or_default();
        names.into_iter().map(move |name| folder.join(name))
    };
    let gpus = subfolders(system.under_sysroot("/proc/driver/nvidia/capabilities"), "gpu");
    gpus.flat_map(|gpu| subfolders(gpu.join("mig"), "gi"))
        .any(|instance| subfolders(instance, "ci").next().is_some())
}

/// Returns how many NVIDIA GPUs the machine has.
pub fn count_gpus(system: &System) -> usize {
    let driven = files::names(&system.under_sysroot("/proc/driver/nvidia/gpus"), |_| true)
        .unwrap_or_default();
    gpus_on_bus(system).count().max(driven.len())
}

/// Returns whether an NVIDIA GPU is on the PCI bus, with or without a driver.
pub fn has_gpu_on_bus(system: &System) -> bool {
    gpus_on_bus(system).next().is_some()
}

/// Returns whether an NVIDIA GPU on the PCI bus is older than Turing. It goes by the device id,
/// since a driver that has dropped a GPU does not report its name.
pub fn has_gpu_before_turing(system: &System) -> bool {
    let id = |device| {
        let text = read(system, &format!("{device}/device"))?;
        u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
    };
    gpus_on_bus(system).filter_map(id).any(|id| id < FIRST_TURING_ID)
}

/// Returns the `/sys` folder of each NVIDIA GPU on the PCI bus.
fn gpus_on_bus(system: &System) -> impl Iterator<Item = String> {
    let file_starts_with = |device: &str, file: &str, start: &str| {
        read(system, &format!("{device}/{file}")).is_some_and(|text| text.starts_with(start))
    };
    let addresses = files::names(&system.under_sysroot(PCI_DEVICES), |_| true).unwrap_or_default();
    let devices = addresses.into_iter().map(|address| format!("{PCI_DEVICES}/{address}"));
    devices.filter(move |device| {
        file_starts_with(device, "vendor", NVIDIA_VENDOR_ID)
            && file_starts_with(device, "class", DISPLAY_CLASS)
    })
}

/// Returns the GPUs that the kernel module drives, in PCI bus order. If any GPU's name is unknown
/// the list is empty, since leaving one out would shift the indices of the others.
pub fn gpus(system: &System) -> Vec<Gpu> {
    let chips = read(system, "/proc/device-tree/compatible").unwrap_or_default();
    if let Some(number) =
        chips.split('\0').find_map(|chip| compat::gpu_of_tegra(chip.strip_prefix("nvidia,")?))
    {
        return vec![Gpu::of(number)];
    }
    let describe = |address: &String| {
        let text = read(system, &format!("/proc/driver/nvidia/gpus/{address}/information"))?;
        let field =
            |name| text.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()));
        let name = field("Model:")?;
        Some(Gpu {
            number: compat::gpu_named(&name).ok()?,
            name: Some(name),
            // Until a GPU has been started, the module shows question marks.
            uuid: field("GPU UUID:").filter(|uuid| !uuid.contains('?')),
        })
    };
    let addresses = files::names(&system.under_sysroot("/proc/driver/nvidia/gpus"), |_| true)
        .unwrap_or_default();
    addresses.iter().map(describe).collect::<Option<_>>().unwrap_or_default()
}

pub(crate) fn read(system: &System, path: &str) -> Option<String> {
    files::read_text(&system.openable_path(system.under_sysroot(path)))
}
