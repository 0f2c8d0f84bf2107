use std::ffi::OsString;

use cudascout_base::{Result, System};
use cudascout_doctor::{Assumed, Machine};
use cudascout_engine::Request;
use cudascout_hardware::Hardware;

use crate::args::AssumedHardware;

/// What the command is run in.
pub struct Process {
    /// On a platform without CUDA, only the commands that search fail.
    pub system: Result<System>,
    /// The words that start the command anew.
    pub program: Vec<OsString>,
    /// Its arguments, less the program's name.
    pub arguments: Vec<OsString>,
}

impl Process {
    /// The machine that a request is for, with what its driver says.
    pub(crate) fn examine(
        &self,
        request: &Request,
        elsewhere: &AssumedHardware,
    ) -> Result<Machine> {
        let assumed = Assumed::parse(elsewhere.gpu.as_deref(), elsewhere.driver.as_deref())?;
        Machine::new(request, assumed, &self.program)
    }

    /// That machine's own GPUs and driver.
    pub(crate) fn hardware(&self, request: &Request) -> Result<Hardware> {
        Ok(Machine::new(request, Assumed::default(), &self.program)?.hardware)
    }
}
