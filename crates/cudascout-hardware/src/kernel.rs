//! What Linux shows of the GPUs and their module, in `/proc` and `/sys`.

use std::path::PathBuf;

use cudascout_base::{System, Version, files};
use cudascout_catalog::compat;

use crate::gpu::Gpu;

const BUS: &str = "/sys/bus/pci/devices";
/// NVIDIA's device ids rise with the generations.
const FIRST_TURING_ID: u16 = 0x1e00;
const NVIDIA: &str = "0x10de";
/// NVSwitches and a card's audio have the same vendor, and other classes.
const DISPLAY_CLASS: &str = "0x03";

/// The version of NVIDIA's kernel module, if it is loaded and tells one.
pub fn module_version(system: &System) -> Option<Version> {
    // The second line has gcc's version, and Thor's first has no number at all.
    let banner = || Some(read(system, "/proc/driver/nvidia/version")?.lines().next()?.to_owned());
    let text = read(system, "/sys/module/nvidia/version").or_else(banner)?;
    text.split_whitespace().filter_map(Version::exact).find(|version| version.minor().is_some())
}

/// Whether a module of this name is loaded.
pub fn has_module(system: &System, name: &str) -> bool {
    ["/sys/module", "/proc/driver"].iter().any(|folder| system.rooted(folder).join(name).exists())
}

/// Whether the loaded module is NVIDIA's open one, which drives no GPU before Turing.
pub fn has_open_module(system: &System) -> bool {
    read(system, "/proc/driver/nvidia/version")
        .is_some_and(|banner| banner.contains("Open Kernel Module"))
}

/// Whether MIG has an instance that programs can compute on. Without one, it cannot be told from MIG being off.
pub fn has_mig_instance(system: &System) -> bool {
    let below = |folder: PathBuf, start: &str| {
        let names = files::names(&folder, |name| name.starts_with(start)).unwrap_or_default();
        names.into_iter().map(move |name| folder.join(name))
    };
    let gpus = below(system.rooted("/proc/driver/nvidia/capabilities"), "gpu");
    gpus.flat_map(|gpu| below(gpu.join("mig"), "gi"))
        .any(|instance| below(instance, "ci").next().is_some())
}

/// How many of NVIDIA's GPUs are plugged in.
pub fn count_gpus(system: &System) -> usize {
    let driven =
        files::names(&system.rooted("/proc/driver/nvidia/gpus"), |_| true).unwrap_or_default();
    gpus_on_bus(system).count().max(driven.len())
}

/// Whether one of NVIDIA's GPUs is plugged in, with a driver or without.
pub fn has_gpu_on_bus(system: &System) -> bool {
    gpus_on_bus(system).next().is_some()
}

/// Whether one of those is older than Turing. A driver that has dropped it does not tell its name.
pub fn has_gpu_before_turing(system: &System) -> bool {
    let id = |device| {
        let text = read(system, &format!("{device}/device"))?;
        u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
    };
    gpus_on_bus(system).filter_map(id).any(|id| id < FIRST_TURING_ID)
}

/// The folder of each.
fn gpus_on_bus(system: &System) -> impl Iterator<Item = String> {
    let says = |device: &str, file: &str, start: &str| {
        read(system, &format!("{device}/{file}")).is_some_and(|text| text.starts_with(start))
    };
    let addresses = files::names(&system.rooted(BUS), |_| true).unwrap_or_default();
    let devices = addresses.into_iter().map(|address| format!("{BUS}/{address}"));
    devices.filter(move |device| {
        says(device, "vendor", NVIDIA) && says(device, "class", DISPLAY_CLASS)
    })
}

/// The GPUs that the module drives, in the order of the bus. It is empty unless the table knows
/// each one's name, so that no index is off.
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
    let addresses =
        files::names(&system.rooted("/proc/driver/nvidia/gpus"), |_| true).unwrap_or_default();
    addresses.iter().map(describe).collect::<Option<_>>().unwrap_or_default()
}

pub(crate) fn read(system: &System, path: &str) -> Option<String> {
    files::read_text(&system.reachable(system.rooted(path)))
}
