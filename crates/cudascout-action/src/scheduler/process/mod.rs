//! Starting a subprocess, collecting its output, and measuring or killing it with its descendants.

#[cfg(target_os = "linux")]
mod terminal;
mod tree;

use std::io::{self, Read};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use self::tree::Tree;
use crate::outcome::{Outcome, Printed};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How a subprocess's standard error is captured.
#[derive(Clone, Copy, PartialEq)]
pub enum Stderr {
    /// It is captured through a pipe.
    Pipe,
    /// It is captured through a pseudo-terminal, so that the program prints in colour.
    Terminal,
    /// Nothing is captured: the program inherits this process's standard output and standard error.
    Inherited,
}

pub struct Process {
    tree: Tree,
    ended: Receiver<io::Result<Output>>,
    started: Instant,
}

impl Process {
    pub fn start(command: &mut Command, stderr: Stderr) -> io::Result<Self> {
        let stream = || if stderr == Stderr::Inherited { Stdio::inherit() } else { Stdio::piped() };
        command.stdin(Stdio::null()).stdout(stream()).stderr(stream());
        let terminal = if stderr == Stderr::Terminal { attach_terminal(command) } else { None };
        let (started, child) = (Instant::now(), command.spawn());
        // Drop the `Command`'s handle to the child's end of the terminal. While it is open, reading
        // our end would never finish.
        command.stderr(Stdio::null());
        let child = child?;

        let (tree, (sender, ended)) = (Tree::new(child.id()), mpsc::channel());
        let messages = terminal.map(|terminal| thread::spawn(|| read_until_closed(terminal)));
        thread::spawn(move || {
            let output = child.wait_with_output().map(|output| match messages {
                Some(messages) => Output { stderr: messages.join().unwrap_or_default(), ..output },
                None => output,
            });
            sender.send(output)
        });
        Ok(Self { tree, ended, started })
    }

    /// Waits up to a tenth of a second for the program to exit. Returns `None` if it is still
    /// running.
    pub fn wait_briefly(&self) -> io::Result<Option<Outcome>> {
        let Output { status, stdout, stderr } = match self.ended.recv_timeout(POLL_INTERVAL) {
            Ok(output) => output?,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(disconnected) => return Err(io::Error::other(disconnected)),
        };
        let (printed, seconds) = (Printed { stdout, stderr }, self.started.elapsed().as_secs_f64());
        Ok(Some(Outcome { status, printed, seconds, ..Outcome::default() }))
    }

    /// Returns the resident memory of the program and all its descendants.
    pub fn resident_bytes(&mut self) -> u64 {
        self.tree.measure()
    }

    /// Kills the program, and the descendants that [`Self::resident_bytes`] has found so far.
    pub fn kill(&self) {
        self.tree.kill();
    }
}

/// Makes the kernel kill the command's process if the calling thread exits first, as it does after
/// `kill -9`.
#[cfg(target_os = "linux")]
pub fn kill_when_thread_exits(command: &mut Command) {
    let tie = || {
        // SAFETY: this `prctl` call takes only integers, and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        Ok(())
    };
    // SAFETY: between `fork` and `exec`, the closure makes one system call and allocates nothing.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, tie) };
}

/// Does nothing: only Linux can kill a process when the thread that started it exits.
#[cfg(not(target_os = "linux"))]
pub fn kill_when_thread_exits(_command: &mut Command) {}

/// Connects the command's standard error to a new pseudo-terminal, and returns the end to read
/// from. Returns `None` if none can be opened, and the messages then have no colour.
#[cfg(target_os = "linux")]
fn attach_terminal(command: &mut Command) -> Option<std::fs::File> {
    let (reader, writer) = terminal::open().ok()?;
    command.stderr(writer);
    Some(reader)
}

#[cfg(not(target_os = "linux"))]
fn attach_terminal(_command: &mut Command) -> Option<std::fs::File> {
    None
}

/// Reads all of a pseudo-terminal's output. The error is ignored, because a closed terminal reports
/// one where a pipe would report the end of the file.
fn read_until_closed(mut terminal: impl Read) -> Vec<u8> {
    let mut messages = Vec::new();
    _ = terminal.read_to_end(&mut messages);
    messages
}
