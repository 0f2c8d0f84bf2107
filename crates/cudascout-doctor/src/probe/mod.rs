//! Whatever loads a library runs in a child process, since a library may crash or hang.

mod driver;
mod failure;
mod kernel;
mod nvrtc;

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use cudascout_base::{Error, Result};
use cudascout_engine::Request;
use cudascout_engine::Setting;
use cudascout_engine::prelude::*;
use cudascout_hardware::VISIBLE_DEVICES;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::driver::DriverApi;
pub use self::driver::DriverReport;
pub use self::failure::ProbeFailure;

/// A driver may take seconds to wake many GPUs.
const TIME_LIMIT: Duration = Duration::from_secs(15);
/// Sets the answer, which is JSON, apart from what a library prints by itself.
const ANSWER: &str = "cudascout probe:";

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
}

impl Prober {
    /// `command` is the words that start the command, and `flags` make it select the same toolkit.
    pub fn new(command: &[OsString], flags: Vec<OsString>) -> Self {
        // Unless it is told, the child would look for a project by itself.
        let has_project = flags.iter().any(|flag| flag == Setting::Project.flag());
        let flags = flags.into_iter().chain((!has_project).then(|| "--no-project".into()));
        let mut words =
            command.iter().cloned().chain(flags).chain(["doctor".into(), "--probe".into()]);
        Self { program: words.next().unwrap_or_default(), arguments: words.collect() }
    }

    pub fn driver(&self) -> DriverReport {
        ask(self.command(&Probe::Driver), TIME_LIMIT).unwrap_or_else(DriverReport::failed)
    }

    /// The same, as if `CUDA_VISIBLE_DEVICES` were not set.
    pub fn driver_with_every_gpu(&self) -> DriverReport {
        let mut command = self.command(&Probe::Driver);
        command.env_remove(VISIBLE_DEVICES);
        ask(command, TIME_LIMIT).unwrap_or_else(DriverReport::failed)
    }

    /// Each GPU has a process of its own, so that a crash or a hang is laid to the right one.
    pub fn run_kernel(&self, gpu: usize) -> Result<(), ProbeFailure> {
        ask(self.command(&Probe::Kernel(gpu)), TIME_LIMIT)
    }

    pub fn compile_with_nvrtc(&self, target: Option<u32>) -> Result<(), ProbeFailure> {
        ask(self.command(&Probe::Nvrtc(target)), TIME_LIMIT)
    }

    fn command(&self, probe: &Probe) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(json!(probe).to_string());
        command.stdin(Stdio::null()).stderr(Stdio::null());
        command
    }
}

fn ask<T: DeserializeOwned>(mut command: Command, limit: Duration) -> Result<T, ProbeFailure> {
    // A file, since a pipe would stay open in whatever a hung library started.
    let mut log = tempfile::tempfile()?;
    let mut child = command.stdout(log.try_clone()?).spawn()?;
    let start = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(2)),
            None => {
                // A process that is stuck in the driver may never die, so it is not waited for.
                _ = child.kill();
                return Err(ProbeFailure::TimedOut(limit.as_secs()));
            }
        }
    };
    let mut printed = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut printed))?;
    let printed = String::from_utf8_lossy(&printed);
    let answer = printed
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str(line.strip_prefix(ANSWER)?).ok());
    answer.unwrap_or_else(|| Err(ProbeFailure::Crashed(status.to_string())))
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
