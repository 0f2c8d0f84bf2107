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
    /// The sort of machine.
    pub kind: HostKind,
    /// Whether this is a container on such a machine.
    pub is_container: bool,
    /// The driver that a program would get, which may be a compatibility driver.
    pub driver: Option<Driver>,
    /// The GPUs that a program would see.
    pub gpus: Vec<Gpu>,
}

impl Hardware {
    /// What the files tell. `library` is the driver's, if there is one. No process is started.
    pub fn from_files(system: &System, library: Option<&Found>) -> Self {
        let kind = HostKind::of(system, library.map(Found::path));
        // This machine's GPUs say nothing of the one that a cross build is for.
        let is_elsewhere = system.is_cross() && system.sysroot().is_none();
        Self {
            kind,
            is_container: platform::is_container(system),
            driver: library.map(|library| driver_from_files(system, kind, library)),
            gpus: if is_elsewhere {
                Vec::new()
            } else {
                gpu::visible(system, kernel::gpus(system))
            },
        }
    }

    /// The same, with what the driver itself said of its CUDA release and of the visible GPUs.
    pub fn told(mut self, cuda: Option<Version>, gpus: Option<Vec<Gpu>>) -> Self {
        if cuda.is_some() {
            self.driver = Some(Driver { cuda, ..self.driver.unwrap_or_default() });
        }
        Self { gpus: gpus.unwrap_or(self.gpus), ..self }
    }

    /// Whether there is a driver or a GPU to judge anything against.
    pub fn is_known(&self) -> bool {
        self.driver.is_some() || !self.gpus.is_empty()
    }

    /// The distinct compute capabilities of the GPUs, oldest first.
    pub fn numbers(&self) -> Vec<u32> {
        distinct(self.gpus.iter().map(|gpu| gpu.number))
    }

    /// The release to install here, from `major` if any of that serves.
    pub fn best_release(&self, major: Option<u32>) -> Option<Version> {
        let best = |major| compat::best_release(&self.numbers(), self.driver, major);
        best(major).or_else(|| best(None))
    }
}

fn driver_from_files(system: &System, kind: HostKind, library: &Found) -> Driver {
    let by_name = library.version().map(Driver::of_version);
    let by_platform = || match kind {
        HostKind::Server => kernel::module_version(system).map(Driver::of_version),
        HostKind::Tegra => {
            // A compatibility driver has the same name, and is newer than JetPack's.
            let is_jetpacks = !library.path().to_string_lossy().contains("compat");
            let cuda =
                platform::l4t_release(system).filter(|_| is_jetpacks).and_then(compat::cuda_of_l4t);
            Some(Driver { version: None, cuda })
        }
        HostKind::Windows => {
            Driver::of_windows_version(Binary::open(library.path()).ok()?.file_version()?)
        }
        HostKind::Wsl => None,
    };
    by_name.or_else(by_platform).unwrap_or_default()
}
