//! Whatever loads a library runs in a child process, since a library may crash or hang.

mod driver;
mod failure;
mod nvrtc;

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use cudascout_engine::Request;
use serde::de::DeserializeOwned;
use serde_json::json;

pub use self::failure::ProbeFailure;

/// A driver may take seconds to wake many GPUs.
const TIME_LIMIT: Duration = Duration::from_secs(15);
/// Sets the answer, which is JSON, apart from what a library prints by itself.
const ANSWER: &str = "cudascout probe:";

/// The command line that makes a new process call [`run_probe`], once the probe's name is added.
pub struct Prober(pub Vec<OsString>);

impl Prober {
    pub(crate) fn gpus(&self) -> Result<Vec<u32>, ProbeFailure> {
        self.ask("driver")
    }

    pub(crate) fn compile_with_nvrtc(&self) -> Result<(), ProbeFailure> {
        self.ask("nvrtc")
    }

    fn ask<T: DeserializeOwned>(&self, probe: &str) -> Result<T, ProbeFailure> {
        // A file, since a pipe would stay open in whatever a hung library started.
        let mut log = tempfile::tempfile()?;
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]).arg(probe).stdin(Stdio::null()).stderr(Stdio::null());
        let mut child = command.stdout(log.try_clone()?).spawn()?;
        let start = Instant::now();
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if start.elapsed() < TIME_LIMIT => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                None => {
                    // A process that is stuck in the driver may never die, so it is not waited for.
                    _ = child.kill();
                    return Err(ProbeFailure::TimedOut(TIME_LIMIT.as_secs()));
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
}

/// The child's side: runs a probe, and gives what to print.
pub fn run_probe(request: &Request, probe: &str) -> String {
    // SAFETY: this process exists to run these libraries, and does nothing else.
    let answer = unsafe {
        match probe {
            "driver" => json!(driver::list_gpus(request)),
            _ => json!(nvrtc::compile(request)),
        }
    };
    format!("\n{ANSWER}{answer}\n")
}
