//! Descriptions of machines with GPUs, which tests turn into sysroots with a mock driver.
//!
//! `fleet::H100.machine()` is a sysroot with that machine's files, and a driver that can be loaded.
//! `fleet::H100.with_init(802).machine()` is the same machine with Fabric Manager stopped.

pub mod gpu;
mod hosts;
#[cfg(unix)]
mod kernel;
#[cfg(unix)]
mod linux;
pub mod mock;
#[cfg(unix)]
mod smi;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use cudascout::{Arch, Os, Platform};

use crate::Machine;

pub use gpu::Gpu;
pub use hosts::*;

/// A description of a realistic machine, which has a driver but no toolkit.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub name: &'static str,
    /// The architecture that appears in folder names. The binaries are built for the machine that
    /// runs the tests.
    pub arch: Arch,
    /// The GPUs in PCI bus order, as nvidia-smi lists them. The driver lists newer ones first.
    pub gpus: &'static [Gpu],
    pub driver: Driver,
    pub layout: Layout,
    /// The forward-compatibility driver from a container's image, if any.
    pub compat: Option<(Compat, Driver)>,
    pub module: Module,
    /// The version that the kernel module reports, if it differs from the driver's.
    pub module_version: Option<&'static str>,
    /// What `uname -r` prints.
    pub kernel: &'static str,
    /// The `ID` and the `VERSION_ID` in `/etc/os-release`.
    pub distribution: (&'static str, &'static str),
    /// PCI devices other than `gpus`.
    pub other_devices: &'static [Pci],
    /// More files, with their contents. Devices and sockets are empty files.
    pub files: &'static [(&'static str, &'static str)],
    pub vars: &'static [(&'static str, &'static str)],
}

/// The mock `libcuda` of a fake machine: its version, and how it fails.
#[derive(Clone, Copy, Debug)]
pub struct Driver {
    pub version: &'static str,
    /// The version that `cuDriverGetVersion` reports.
    pub cuda: u32,
    /// The status that `cuInit` returns if it fails, or else 0.
    pub init: u32,
    pub faults: &'static [Fault],
}

/// A way for the driver to go wrong. A `usize` is an index into [`Host::gpus`].
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The named function, with or without its `_v2` suffix, returns this status.
    Fails(&'static str, u32),
    FailsOn(usize, &'static str, u32),
    /// Each number that a kernel stores is off by one.
    WrongResult,
    WrongResultOn(usize),
    /// `cuInit` writes through a null pointer.
    Crashes,
    /// `cuInit` never returns.
    Hangs,
}

/// Where the driver's files are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// No driver is installed: there is no `libcuda`, and no nvidia-smi.
    NoDriver,
    /// `libcuda.so.<version>` and its links are in this folder, which `ld.so.cache` lists.
    Packages(&'static str),
    /// `libcuda.so.1.1` and its links are in this folder, which `ld.so.cache` lists.
    Tegra(&'static str),
    /// The driver is in `/usr/local/nvidia/lib64`, which `ld.so.cache` does not list, as on Google
    /// Kubernetes Engine.
    Gke,
    /// `/run/opengl-driver/lib` links into the Nix store, and there is no `ld.so.cache`.
    NixOs,
    /// Three copies of `libcuda` in `/usr/lib/wsl/lib`, and Windows's driver store in
    /// `/usr/lib/wsl/drivers`.
    Wsl,
    /// `System32\nvcuda.dll`.
    Windows,
}

/// How the compatibility driver in `/usr/local/cuda/compat` is enabled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compat {
    /// A file in `/etc/ld.so.conf.d` puts the `cuda-compat` driver first in `ld.so.cache`.
    Cached,
    /// The `cuda-compat` driver is also mounted beside the host's driver, where `libcuda.so.1`
    /// links to it.
    Mounted,
}

/// The kernel module that drives the GPUs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Module {
    Proprietary,
    Open,
    /// Jetson Orin's module. NVIDIA's open module is loaded too, but only for the display.
    Nvgpu,
    /// Windows drives the GPUs, and the Linux kernel, if any, knows nothing of them.
    Windows,
    /// The nouveau driver. As with `Absent`, `cuInit` finds no GPU.
    Nouveau,
    Absent,
}

/// A device in `/sys/bus/pci/devices`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pci {
    pub domain: u16,
    pub bus: u8,
    pub vendor: u16,
    pub device: u16,
    pub class: u32,
}

impl Pci {
    pub fn address(&self) -> String {
        format!("{:04x}:{:02x}:00.0", self.domain, self.bus)
    }
}

impl Driver {
    pub const fn new(version: &'static str, cuda: u32) -> Self {
        Self { version, cuda, init: 0, faults: &[] }
    }

    pub fn branch(&self) -> u32 {
        self.version.split('.').next().unwrap().parse().unwrap()
    }

    /// Returns the version in Windows's form: 560.94 is 32.0.15.6094. On real machines the first
    /// number varies.
    pub fn windows_version(&self) -> [u16; 4] {
        let minor: u32 = self.version.split('.').nth(1).unwrap().parse().unwrap();
        let digits = self.branch() * 100 + minor;
        [32, 0, (10 + digits / 10_000) as u16, (digits % 10_000) as u16]
    }
}

impl Host {
    pub fn os(&self) -> Os {
        if self.layout == Layout::Windows { Os::Windows } else { Os::Linux }
    }

    /// Returns whether this process can load the machine's driver.
    pub fn runs_here(&self) -> bool {
        (self.os() == Os::Windows) == cfg!(windows)
    }

    /// Returns the driver library that a program loads: the compatibility driver, if there is one.
    pub fn loaded_driver(&self) -> Driver {
        self.compat.map_or(self.driver, |compat| compat.1)
    }

    pub fn with_driver(self, version: &'static str, cuda: u32) -> Self {
        Self { driver: Driver { version, cuda, ..self.driver }, ..self }
    }

    pub fn with_compat(self, how: Compat, driver: Driver) -> Self {
        Self { compat: Some((how, driver)), ..self }
    }

    /// Puts these GPUs on the bus, in this order.
    pub fn with_gpus(self, gpus: &[Gpu]) -> Self {
        let placed = gpus.iter().zip(1..).map(|(gpu, bus)| gpu.on_bus(bus));
        Self { gpus: placed.collect::<Vec<_>>().leak(), ..self }
    }

    /// Makes `cuInit` of [`Self::loaded_driver`] return this status.
    pub fn with_init(self, init: u32) -> Self {
        self.with_loaded_driver(Driver { init, ..self.loaded_driver() })
    }

    /// Adds a fault to [`Self::loaded_driver`].
    pub fn with_fault(self, fault: Fault) -> Self {
        let driver = self.loaded_driver();
        self.with_loaded_driver(Driver {
            faults: [driver.faults, &[fault]].concat().leak(),
            ..driver
        })
    }

    /// Returns the machine after a driver upgrade from `version`, but before the reboot that loads
    /// the new kernel module.
    pub fn with_stale_module(self, version: &'static str) -> Self {
        const SYSTEM_DRIVER_MISMATCH: u32 = 803;
        Self { module_version: Some(version), ..self }.with_init(SYSTEM_DRIVER_MISMATCH)
    }

    /// Returns the same hardware, with no NVIDIA software installed.
    pub fn without_driver(self) -> Self {
        assert_eq!(self.os(), Os::Linux, "use `Machine::windows()`");
        let module = if self.module == Module::Windows { self.module } else { Module::Absent };
        Self { layout: Layout::NoDriver, module, compat: None, ..self }
    }

    fn with_loaded_driver(self, driver: Driver) -> Self {
        match self.compat {
            Some((how, _)) => self.with_compat(how, driver),
            _ => Self { driver, ..self },
        }
    }

    pub fn machine(&self) -> Machine {
        self.install_on(Machine::of(self.os(), Platform::current().unwrap().arch()))
    }

    /// Adds this host's files and variables. Existing entries in `ld.so.cache` and in path lists
    /// are kept, and come first.
    pub fn install_on(&self, machine: Machine) -> Machine {
        assert_eq!(machine.host.os(), self.os(), "{}", self.name);
        let machine = match self.os() {
            Os::Windows => self.install_on_windows(machine),
            #[cfg(unix)]
            _ => linux::install(self, kernel::install(self, machine)),
            #[cfg(not(unix))]
            _ => panic!("{} needs symbolic links", self.name),
        };
        let machine = self.files.iter().fold(machine, |all, (path, text)| all.file(path, text));
        self.vars.iter().fold(machine, |machine, (name, value)| add_var(machine, name, value))
    }

    /// Adds the Windows driver. On Linux the DLL has only headers, so that tests which cannot load
    /// it anyway do not need MinGW.
    fn install_on_windows(&self, machine: Machine) -> Machine {
        const DRIVER: &str = "/Windows/System32/nvcuda.dll";
        let machine = machine.files("/Windows/System32", "nvml.dll");
        match self.runs_here() {
            true => machine.file(DRIVER, mock::windows_library(&self.driver, self.gpus)),
            false => machine.lib(DRIVER, &[]),
        }
    }
}

/// Sets a variable, unless it is already set. If it is a path list, appends the value instead.
fn add_var(machine: Machine, name: &str, value: &str) -> Machine {
    let old = machine.system().var(name).map(|old| machine.unroot(old.display()));
    match old {
        None => machine.var(name, value),
        Some(old) if name.ends_with("PATH") => {
            let separator = if machine.host.os() == Os::Windows { ';' } else { ':' };
            machine.var(name, &format!("{old}{separator}{value}"))
        }
        Some(_) => machine,
    }
}
