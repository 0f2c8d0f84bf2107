//! Probes: tests that load a library. Each runs in a child process, since a library may crash or
//! hang.

mod child;
mod driver;
mod failure;
mod imports;
mod kernel;
mod nvrtc;

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use cudascout_base::{Error, Result};
use cudascout_engine::Request;
use cudascout_engine::Setting;
use cudascout_hardware::VISIBLE_DEVICES;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::child::run_with_limit;
use self::child::{ANSWER_PREFIX, answer_in};
use self::driver::DriverApi;
pub use self::driver::DriverReport;
pub use self::failure::ProbeFailure;
pub use self::imports::{ImportReport, Importer, LoaderError, PythonError};

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// The extra time that a test of the driver is allowed for each further GPU. Without persistence
/// mode, the driver takes up to 3 seconds to wake each one.
const TIME_FOR_ANOTHER_GPU: Duration = Duration::from_secs(5);

/// The test for the child process to run. It is passed as JSON, in the last argument.
#[derive(Serialize, Deserialize)]
enum Probe {
    /// Ask the driver for its version and its GPUs.
    Driver,
    /// Run a kernel on the GPU with this index.
    Kernel(usize),
    /// Compile a kernel with NVRTC, for this compute capability if one is given.
    Nvrtc(Option<u32>),
}

/// Runs tests that load a library, such as the driver, in a child process: it starts cudascout
/// again as `doctor --probe`, which calls [`run_probe`].
pub struct Prober {
    program: OsString,
    arguments: Vec<OsString>,
    /// How long one test in a child process may take.
    pub limit: Duration,
}

impl Prober {
    /// `command` is the program and arguments that start cudascout. `flags` make the child select
    /// the same toolkit as this process.
    pub fn new(command: &[OsString], flags: Vec<OsString>, gpu_count: usize) -> Self {
        // Without either flag, the child would search for a project by itself.
        let has_project = flags.iter().any(|flag| flag == Setting::Project.flag());
        let flags = flags.into_iter().chain((!has_project).then(|| "--no-project".into()));
        let mut argv =
            command.iter().cloned().chain(flags).chain(["doctor".into(), "--probe".into()]);
        let limit = TIME_LIMIT + TIME_FOR_ANOTHER_GPU * gpu_count.saturating_sub(1) as u32;
        Self { program: argv.next().unwrap_or_default(), arguments: argv.collect(), limit }
    }

    /// Asks the driver for its version and its visible GPUs.
    pub fn driver(&self) -> DriverReport {
        run_child(self.command(&Probe::Driver), self.limit).unwrap_or_else(DriverReport::failed)
    }

    /// Asks the driver for its version and its GPUs, with `CUDA_VISIBLE_DEVICES` unset.
    pub fn driver_with_every_gpu(&self) -> DriverReport {
        let mut command = self.command(&Probe::Driver);
        command.env_remove(VISIBLE_DEVICES);
        run_child(command, self.limit).unwrap_or_else(DriverReport::failed)
    }

    /// Runs a kernel on the GPU with this index. Each GPU gets its own process, so that a crash or
    /// a hang is attributed to the right GPU.
    pub fn run_kernel(&self, gpu: usize) -> Result<(), ProbeFailure> {
        run_child(self.command(&Probe::Kernel(gpu)), self.limit)
    }

    pub fn compile_with_nvrtc(&self, target: Option<u32>) -> Result<(), ProbeFailure> {
        run_child(self.command(&Probe::Nvrtc(target)), self.limit)
    }

    fn command(&self, probe: &Probe) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(json!(probe).to_string());
        command
    }
}

fn run_child<T: DeserializeOwned>(command: Command, limit: Duration) -> Result<T, ProbeFailure> {
    let (status, printed) = run_with_limit(command, limit)?;
    answer_in(&printed).unwrap_or_else(|| Err(ProbeFailure::Crashed(status.to_string())))
}

/// Runs a probe in the child process, and returns the answer for it to print.
pub fn run_probe(request: &Request, probe: &str) -> Result<String> {
    let probe = serde_json::from_str(probe).map_err(|error| {
        Error::invalid(format!("`{probe}` is not a valid probe")).caused_by(error)
    })?;
    // SAFETY: this process exists to run these libraries, and does nothing else.
    let answer = unsafe {
        match probe {
            Probe::Driver => json!(DriverApi::load(request).map(|api| api.report())),
            Probe::Kernel(gpu) => {
                json!(DriverApi::load(request).and_then(|api| kernel::run_on(&api, gpu)))
            }
            Probe::Nvrtc(target) => json!(nvrtc::compile(request, target)),
        }
    };
    Ok(format!("\n{ANSWER_PREFIX}{answer}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_with_eight_sleeping_gpus_gets_time_to_wake_them() {
        let limit = |gpu_count| Prober::new(&[], Vec::new(), gpu_count).limit.as_secs();
        assert_eq!([0, 1, 8].map(limit), [15, 15, 50]);
    }
}
