//! Whatever loads a library runs in a child process, since a library may crash or hang.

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
use self::child::{ANSWER, answer_in};
use self::driver::DriverApi;
pub use self::driver::DriverReport;
pub use self::failure::ProbeFailure;
pub use self::imports::{Complaint, ImportReport, Importer, PythonError};

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// Without persistence mode, the driver takes up to 3 seconds to wake each GPU.
const TIME_FOR_ANOTHER_GPU: Duration = Duration::from_secs(5);

/// What the child process is asked, as its last argument.
#[derive(Serialize, Deserialize)]
enum Probe {
    Driver,
    Kernel(usize),
    Nvrtc(Option<u32>),
}

/// Starts the command anew, so that it calls [`run_probe`].
pub struct Prober {
    program: OsString,
    arguments: Vec<OsString>,
    /// How long a probe may take.
    pub limit: Duration,
}

impl Prober {
    /// `command` is the words that start the command, and `flags` make it select the same toolkit.
    pub fn new(command: &[OsString], flags: Vec<OsString>, gpu_count: usize) -> Self {
        // Unless it is told, the child would look for a project by itself.
        let has_project = flags.iter().any(|flag| flag == Setting::Project.flag());
        let flags = flags.into_iter().chain((!has_project).then(|| "--no-project".into()));
        let mut words =
            command.iter().cloned().chain(flags).chain(["doctor".into(), "--probe".into()]);
        let limit = TIME_LIMIT + TIME_FOR_ANOTHER_GPU * gpu_count.saturating_sub(1) as u32;
        Self { program: words.next().unwrap_or_default(), arguments: words.collect(), limit }
    }

    pub fn driver(&self) -> DriverReport {
        ask(self.command(&Probe::Driver), self.limit).unwrap_or_else(DriverReport::failed)
    }

    /// The same, as if `CUDA_VISIBLE_DEVICES` were not set.
    pub fn driver_with_every_gpu(&self) -> DriverReport {
        let mut command = self.command(&Probe::Driver);
        command.env_remove(VISIBLE_DEVICES);
        ask(command, self.limit).unwrap_or_else(DriverReport::failed)
    }

    /// Each GPU has a process of its own, so that a crash or a hang is laid to the right one.
    pub fn run_kernel(&self, gpu: usize) -> Result<(), ProbeFailure> {
        ask(self.command(&Probe::Kernel(gpu)), self.limit)
    }

    pub fn compile_with_nvrtc(&self, target: Option<u32>) -> Result<(), ProbeFailure> {
        ask(self.command(&Probe::Nvrtc(target)), self.limit)
    }

    fn command(&self, probe: &Probe) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(json!(probe).to_string());
        command
    }
}

fn ask<T: DeserializeOwned>(command: Command, limit: Duration) -> Result<T, ProbeFailure> {
    let (status, printed) = run_with_limit(command, limit)?;
    answer_in(&printed).unwrap_or_else(|| Err(ProbeFailure::Crashed(status.to_string())))
}

/// The child's side: runs a probe, and gives what to print.
pub fn run_probe(request: &Request, probe: &str) -> Result<String> {
    let probe = serde_json::from_str(probe)
        .map_err(|error| Error::invalid(format!("`{probe}` is no probe")).caused_by(error))?;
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
    Ok(format!("\n{ANSWER}{answer}\n"))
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
