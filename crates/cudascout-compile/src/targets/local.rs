//! This machine's GPUs and driver, as far as a build depends on them.

use std::cell::OnceCell;
use std::path::PathBuf;

use cudascout_base::System;
use cudascout_catalog::compat::Driver;
use cudascout_engine::Found;
use cudascout_hardware::{Hardware, ask_tools};

/// Asks the driver about a machine, in a child process.
pub type Ask<'a> = &'a dyn Fn() -> Option<Hardware>;

/// Asking starts the driver, which can take seconds. So it is done once, and only if it matters.
pub struct Local<'a> {
    pub system: &'a System,
    pub driver: Option<Found>,
    /// The front end's way to ask, if it has one.
    pub ask: Ask<'a>,
    /// The toolkit's own program for that.
    pub device_query: PathBuf,
    pub asked: OnceCell<Hardware>,
}

impl Local<'_> {
    pub fn hardware(&self) -> &Hardware {
        self.asked.get_or_init(|| {
            let told = (self.ask)().filter(|hardware| hardware.driver.is_some());
            told.unwrap_or_else(|| ask_tools(self.by_files(), self.system, &self.device_query))
        })
    }

    /// The hardware, if the build has asked for the GPUs.
    pub fn if_asked(&self) -> Option<&Hardware> {
        self.asked.get()
    }

    /// The hardware, with a driver whose release is known if that is possible.
    pub fn with_driver(&self) -> Hardware {
        let by_files = self.if_asked().cloned().unwrap_or_else(|| self.by_files());
        match by_files.driver {
            Some(Driver { cuda: None, .. }) => self.hardware().clone(),
            _ => by_files,
        }
    }

    fn by_files(&self) -> Hardware {
        Hardware::from_files(self.system, self.driver.as_ref())
    }
}
