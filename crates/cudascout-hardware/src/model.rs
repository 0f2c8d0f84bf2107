use cudascout_base::{System, Version, distinct};
use cudascout_binary::Binary;
use cudascout_catalog::compat::{self, Driver};
use cudascout_engine::Found;

use crate::gpu::{self, Gpu};
use crate::kernel;
use crate::platform::{self, HostKind};

/// A machine's GPUs, driver and platform.
#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    /// The kind of machine: an ordinary Linux host, a Jetson, WSL or Windows.
    pub kind: HostKind,
    /// Whether cudascout is running in a container.
    pub is_container: bool,
    /// The driver that a CUDA program would load, which may be the one from `cuda-compat`.
    pub driver: Option<Driver>,
    /// The GPUs that a program would see.
    pub gpus: Vec<Gpu>,
}

impl Hardware {
    /// Describes the machine from its files, without starting any process. `library` is the
    /// driver's `libcuda`, if one was found.
    pub fn from_files(system: &System, library: Option<&Found>) -> Self {
        let kind = HostKind::of(system, library.map(Found::path));
        // In a cross build, this machine's GPUs say nothing about the target machine.
        let is_for_another_machine = system.is_cross() && system.sysroot().is_none();
        Self {
            kind,
            is_container: platform::is_container(system),
            driver: library.map(|library| driver_from_files(system, kind, library)),
            gpus: if is_for_another_machine {
                Vec::new()
            } else {
                gpu::visible(system, kernel::gpus(system))
            },
        }
    }

    /// Overrides what was read from files with the CUDA release and the visible GPUs that the
    /// driver itself reported. `None` keeps the current value.
    pub fn with_driver_report(mut self, cuda: Option<Version>, gpus: Option<Vec<Gpu>>) -> Self {
        if cuda.is_some() {
            self.driver = Some(Driver { cuda, ..self.driver.unwrap_or_default() });
        }
        Self { gpus: gpus.unwrap_or(self.gpus), ..self }
    }

    /// Returns whether a driver or a GPU was found, so that compatibility can be checked.
    pub fn is_known(&self) -> bool {
        self.driver.is_some() || !self.gpus.is_empty()
    }

    /// Returns the distinct compute capabilities of the GPUs, oldest first.
    pub fn compute_capabilities(&self) -> Vec<u32> {
        distinct(self.gpus.iter().map(|gpu| gpu.number))
    }

    /// Returns the best CUDA release to install on this machine, from `major` if any release of
    /// that major works here.
    pub fn best_release(&self, major: Option<u32>) -> Option<Version> {
        let best = |major| compat::best_release(&self.compute_capabilities(), self.driver, major);
        best(major).or_else(|| best(None))
    }
}

fn driver_from_files(system: &System, kind: HostKind, library: &Found) -> Driver {
    let by_name = library.version().map(Driver::of_version);
    let by_platform = || match kind {
        HostKind::Server => kernel::module_version(system).map(Driver::of_version),
        HostKind::Tegra => {
            // The `cuda-compat` driver has the same file name as JetPack's but is newer, so the
            // Jetson Linux release says nothing about it.
            let is_jetpack_driver = !library.path().to_string_lossy().contains("compat");
            let l4t = platform::l4t_release(system);
            let cuda = if is_jetpack_driver { l4t.and_then(compat::cuda_of_l4t) } else { None };
            Some(Driver { version: None, cuda })
        }
        HostKind::Windows => {
            Driver::of_windows_version(Binary::open(library.path()).ok()?.file_version()?)
        }
        HostKind::Wsl => None,
    };
    by_name.or_else(by_platform).unwrap_or_default()
}
