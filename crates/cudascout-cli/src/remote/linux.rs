use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use cudascout_action::remote::Remote;
use cudascout_action::remote::protocol::Traffic;
use cudascout_base::{Result, System};
use cudascout_remote::{BuildRelay, Settings};

use crate::Process;
use crate::output::{Output, counted};

/// How long to wait for uploads before telling the user about the wait.
const SILENT_WAIT: Duration = Duration::from_secs(2);

/// A helper process that holds the connection to the remote cache for all compiles of one build.
pub struct Relay(BuildRelay);

impl Relay {
    /// Starts the relay. Returns `None` if no remote cache is enabled, or, with a warning, if the
    /// relay could not start.
    pub fn start(system: &System, process: &Process, output: &Output) -> Result<Option<Self>> {
        if !Remote::is_enabled(system) {
            return Ok(None);
        }
        check_settings(system)?;
        let mut command = system.command(&process.program[0]);
        command.args(&process.program[1..]).arg("relay");
        let started = BuildRelay::start(command, system);
        Ok(started.inspect_err(|error| output.warn(error.message())).ok().map(Self))
    }

    /// Returns the environment variable through which a compile finds the relay.
    pub fn variable(&self) -> (&'static str, &Path) {
        self.0.variable()
    }

    /// Waits for the uploads, and warns if any failed.
    pub fn finish(self, output: &Output) -> Traffic {
        let (start, is_explained) = (Instant::now(), Cell::new(false));
        let finished = self.0.finish(&|| {
            if start.elapsed() > SILENT_WAIT && !is_explained.replace(true) {
                output.note("waiting for uploads to the remote cache");
            }
        });
        let Ok(traffic) = finished else {
            output.warn("the connection to the remote cache ended early, so uploads may be lost");
            return Traffic::default();
        };
        if traffic.lost_uploads > 0 {
            let lost = counted(traffic.lost_uploads as usize, "result was", "results were");
            output.warn(format_args!("{lost} not uploaded to the remote cache"));
        }
        traffic
    }
}

/// Validates the remote cache's variables, so that a mistake is an immediate error instead of a
/// warning somewhere in a long build.
pub fn check_settings(system: &System) -> Result<()> {
    if Remote::is_enabled(system) { Settings::new(system).map(drop) } else { Ok(()) }
}

/// Tests the remote cache. The inner result describes what worked or what failed; the outer error
/// means that the settings are invalid.
pub fn examine(system: &System) -> Result<Result<String, String>> {
    Settings::new(system).map(cudascout_remote::check)
}

/// Runs the relay in this process, for the hidden `relay` command.
pub fn serve(system: &System, shared: Option<&Path>) -> Result<()> {
    cudascout_remote::serve(system, shared, |warning| Output::new(false).warn(warning))
}
