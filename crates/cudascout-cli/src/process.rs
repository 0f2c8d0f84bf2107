use std::ffi::OsString;

use cudascout_base::{Result, System};
use cudascout_doctor::{Assumed, Machine};
use cudascout_engine::Request;
use cudascout_hardware::Hardware;

use crate::args::AssumedHardware;

/// The environment and the arguments that the command runs with.
pub struct Process {
    /// The platform and its environment variables. This is an error on a platform without CUDA,
    /// where only the commands that need it fail.
    pub system: Result<System>,
    /// The command line that starts cudascout again, such as the path of its executable.
    pub program: Vec<OsString>,
    /// The arguments, without the program's name.
    pub arguments: Vec<OsString>,
}

impl Process {
    /// Inspects the machine for a request, which includes querying its driver. `assumed` holds the
    /// `--gpu` and `--driver` overrides.
    pub(crate) fn examine(&self, request: &Request, assumed: &AssumedHardware) -> Result<Machine> {
        let assumed = Assumed::parse(assumed.gpu.as_deref(), assumed.driver.as_deref())?;
        Machine::new(request, assumed, &self.program)
    }

    /// Returns the machine's real GPUs and driver.
    pub(crate) fn hardware(&self, request: &Request) -> Result<Hardware> {
        Ok(Machine::new(request, Assumed::default(), &self.program)?.hardware)
    }
}
