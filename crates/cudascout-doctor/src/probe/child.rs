//! Running a program that may hang.

use std::io::{Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::ProbeFailure;

/// The prefix of the line with a child's JSON answer, which tells it from a library's own output.
pub const ANSWER_PREFIX: &str = "cudascout probe:";

/// Runs a command, and kills it after `limit`. Returns its exit status, and its standard output and
/// standard error as one string.
pub fn run_with_limit(
    mut command: Command,
    limit: Duration,
) -> Result<(ExitStatus, String), ProbeFailure> {
    // The output goes to a file, since a process started by a hung library would keep a pipe open.
    let mut log = tempfile::tempfile()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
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
    Ok((status, String::from_utf8_lossy(&printed).into_owned()))
}

/// Parses the last line of a child's output that holds an answer.
pub fn answer_in<T: DeserializeOwned>(printed: &str) -> Option<T> {
    printed
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str(line.strip_prefix(ANSWER_PREFIX)?).ok())
}
