//! Querying this machine's GPUs and driver, for a build that depends on them.

use std::cell::OnceCell;
use std::path::PathBuf;

use cudascout_base::System;
use cudascout_catalog::compat::Driver;
use cudascout_engine::Found;
use cudascout_hardware::{Hardware, query_tools};

/// A function that queries the driver in a subprocess. It returns `None` if it cannot.
pub type HardwareQuery<'a> = &'a dyn Fn() -> Option<Hardware>;

/// Lazy access to this machine's GPUs and driver. A query initialises the driver, which can take
/// seconds, so it is made at most once, and only if the answer is needed.
pub struct LocalHardware<'a> {
    pub system: &'a System,
    pub driver: Option<Found>,
    /// The caller's own way to query the driver, as `cudascout compile` has. It is tried first.
    pub ask: HardwareQuery<'a>,
    /// The path of the toolkit's `__nvcc_device_query`, which is one of the fallbacks.
    pub device_query: PathBuf,
    pub queried: OnceCell<Hardware>,
}

impl LocalHardware<'_> {
    pub fn hardware(&self) -> &Hardware {
        self.queried.get_or_init(|| {
            let reported = (self.ask)().filter(|hardware| hardware.driver.is_some());
            reported.unwrap_or_else(|| {
                query_tools(self.detect_from_files(), self.system, &self.device_query)
            })
        })
    }

    /// Returns the hardware if the GPUs have already been queried, without starting a query.
    pub fn if_queried(&self) -> Option<&Hardware> {
        self.queried.get()
    }

    /// Returns the hardware, including the driver's CUDA version if possible. The driver is queried
    /// only if its files do not show that version.
    pub fn with_driver(&self) -> Hardware {
        let known = self.if_queried().cloned().unwrap_or_else(|| self.detect_from_files());
        match known.driver {
            Some(Driver { cuda: None, .. }) => self.hardware().clone(),
            _ => known,
        }
    }

    fn detect_from_files(&self) -> Hardware {
        Hardware::from_files(self.system, self.driver.as_ref())
    }
}
