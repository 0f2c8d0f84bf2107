//! A Linux host's driver libraries, their links, and the loader's settings.
//!
//! Every link is relative, even where the real one is absolute, so that it stays inside the
//! sysroot.

use std::fs;

use super::{Compat, Driver, Host, Layout, Module, add_var, mock, smi};
use crate::Machine;

const COMPAT: &str = "/usr/local/cuda/compat";
const WSL: &str = "/usr/lib/wsl/lib";

pub fn install(host: &Host, machine: Machine) -> Machine {
    let machine = machine.file("/etc/os-release", os_release(host));
    let (version, multiarch) = (host.driver.version, format!("/usr/lib/{}-linux-gnu", host.arch));
    let (machine, folder) = match host.layout {
        Layout::NoDriver => return with_cached(machine, &[]),
        Layout::Packages(folder) => {
            (with_smi(host, packaged(host, machine, folder), "/usr/bin"), folder)
        }
        Layout::Tegra(folder) => {
            let machine = libcuda(host, &host.driver, machine, folder, "1.1")
                .files(&format!("{multiarch}/nvidia"), "libnvidia-ml.so.1")
                .file("/etc/ld.so.conf.d/nvidia-tegra.conf", format!("{folder}\n"));
            let alias = format!("{multiarch}/libcuda.so");
            let machine = link(machine, &alias, &format!("{folder}/libcuda.so"));
            (with_smi(host, machine, "/usr/sbin"), folder)
        }
        Layout::Gke => {
            let machine = packaged(host, machine, "/usr/local/nvidia/lib64");
            let machine = machine.script("/usr/local/nvidia/bin/nvidia-smi", &smi::script(host));
            (machine, "/usr/local/nvidia/lib64")
        }
        Layout::NixOs => return nixos(host, machine),
        Layout::Wsl => (wsl(host, machine), WSL),
        Layout::Windows => unreachable!(),
    };

    let names = match host.layout {
        Layout::Gke => "",
        Layout::Wsl => "libcuda.so.1 libnvidia-ml.so.1 libdxcore.so",
        Layout::Tegra(_) => "libcuda.so.1 libcuda.so",
        _ => "libcuda.so.1 libcuda.so libnvidia-ml.so.1 libnvidia-ptxjitcompiler.so.1",
    };
    let mut cached: Vec<_> =
        names.split_whitespace().map(|name| format!("{folder}/{name}")).collect();
    if let Layout::Tegra(_) = host.layout {
        cached.push(format!("{multiarch}/nvidia/libnvidia-ml.so.1"));
    }
    let Some((how, compat)) = host.compat else { return with_cached(machine, &cached) };

    assert!(how != Compat::Mounted || compat.version != version, "one name for two drivers");
    let machine = libcuda(host, &compat, machine, COMPAT, compat.version);
    let machine = companion(machine, COMPAT, "libnvidia-ptxjitcompiler", compat.version);
    let machine = match how {
        Compat::Cached => {
            let names = ["libcuda.so.1", "libcuda.so", "libnvidia-ptxjitcompiler.so.1"];
            cached.splice(..0, names.map(|name| format!("{COMPAT}/{name}")));
            machine.file("/etc/ld.so.conf.d/00-compat-1234567890.conf", format!("{COMPAT}\n"))
        }
        // ldconfig points each link at the file with the highest version.
        Compat::Mounted => {
            let machine = libcuda(host, &compat, machine, folder, compat.version);
            companion(machine, folder, "libnvidia-ptxjitcompiler", compat.version)
        }
    };
    with_cached(machine, &cached)
}

fn os_release(host: &Host) -> String {
    match host.distribution {
        (id, "") => format!("ID={id}\n"),
        (id, version) => format!("ID={id}\nVERSION_ID=\"{version}\"\n"),
    }
}

/// Adds or replaces a link. Both paths are absolute.
fn link(machine: Machine, path: &str, target: &str) -> Machine {
    _ = fs::remove_file(machine.path(path));
    let (folder, _) = path.rsplit_once('/').unwrap();
    let relative = match target.strip_prefix(&format!("{folder}/")) {
        Some(below) => below.to_owned(),
        None => "../".repeat(folder.matches('/').count()) + &target[1..],
    };
    machine.link(path, relative)
}

fn library(host: &Host, driver: &Driver) -> Vec<u8> {
    let finds_gpus = !matches!(host.module, Module::Absent | Module::Nouveau);
    mock::library(driver, if finds_gpus { host.gpus } else { &[] })
}

fn libcuda(host: &Host, driver: &Driver, machine: Machine, folder: &str, suffix: &str) -> Machine {
    let [plain, soname, file] =
        ["", ".1", &format!(".{suffix}")].map(|ending| format!("{folder}/libcuda.so{ending}"));
    let machine = machine.file(&file, library(host, driver));
    link(link(machine, &soname, &file), &plain, &soname)
}

/// Adds one of the driver's other libraries. It has only ELF headers, and cannot be loaded.
fn companion(machine: Machine, folder: &str, stem: &str, version: &str) -> Machine {
    let file = format!("{folder}/{stem}.so.{version}");
    link(machine.lib(&file, &[]), &format!("{folder}/{stem}.so.1"), &file)
}

fn packaged(host: &Host, machine: Machine, folder: &str) -> Machine {
    let version = host.driver.version;
    let machine = libcuda(host, &host.driver, machine, folder, version);
    let machine = companion(machine, folder, "libnvidia-ml", version);
    companion(machine, folder, "libnvidia-ptxjitcompiler", version)
}

fn with_smi(host: &Host, machine: Machine, folder: &str) -> Machine {
    add_var(machine.script(&format!("{folder}/nvidia-smi"), &smi::script(host)), "PATH", folder)
}

fn nixos(host: &Host, machine: Machine) -> Machine {
    const MERGED: &str = "/nix/store/0c1mfq3v5hx7k9n2p4r6s8w0y1z3a5b7-graphics-drivers";
    let Host { driver: Driver { version, .. }, kernel, .. } = host;
    let lib =
        format!("/nix/store/9zy8xw7v6s5r4q3p2n1m0lkjihgfdcba-nvidia-x11-{version}-{kernel}/lib");
    let mut machine = link(packaged(host, machine, &lib), "/run/opengl-driver", MERGED);
    for entry in fs::read_dir(machine.path(&lib)).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        machine = link(machine, &format!("{MERGED}/lib/{name}"), &format!("{lib}/{name}"));
    }
    with_smi(host, machine, "/run/current-system/sw/bin")
}

/// Adds the driver files of WSL. The line in the INF file follows Windows's format from memory.
fn wsl(host: &Host, machine: Machine) -> Machine {
    const STORE: &str = "/usr/lib/wsl/drivers/nv_dispi.inf_amd64_7cc7738d8e428783";
    let driver = library(host, &host.driver);
    let version = host.driver.windows_version().map(|number| number.to_string()).join(".");
    let copies = [
        format!("{WSL}/libcuda.so"),
        format!("{WSL}/libcuda.so.1"),
        format!("{WSL}/libcuda.so.1.1"),
        format!("{STORE}/libcuda.so.1.1"),
        format!("{STORE}/libcuda_loader.so"),
    ];
    let machine = (copies.iter().fold(machine, |machine, path| machine.file(path, &driver)))
        .files(WSL, "libnvidia-ml.so.1 libdxcore.so")
        .files(STORE, "libnvidia-ml.so.1 libnvidia-ptxjitcompiler.so.1 nvcubins.bin")
        .file(
            &format!("{STORE}/nv_dispi.inf"),
            format!("[Version]\r\nDriverVer   = 08/14/2024, {version}\r\n"),
        )
        .file("/etc/ld.so.conf.d/ld.wsl.conf", format!("{WSL}\n"));
    with_smi(host, machine, WSL)
}

/// Appends entries to `ld.so.cache`.
fn with_cached(machine: Machine, paths: &[String]) -> Machine {
    const HEADER: usize = 48;
    const ENTRY: usize = 24;
    let old = fs::read(machine.path("/etc/ld.so.cache")).map_or(String::new(), |cache| {
        let count = u32::from_le_bytes(cache[20..24].try_into().unwrap()) as usize;
        String::from_utf8_lossy(&cache[HEADER + count * ENTRY..]).into_owned()
    });
    let old = old.split('\0').filter(|text| text.starts_with('/'));
    machine.ld_cache(&old.chain(paths.iter().map(String::as_str)).collect::<Vec<_>>())
}
