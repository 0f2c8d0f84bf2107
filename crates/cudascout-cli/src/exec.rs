//! Handing this process over to another program.

use std::io;
use std::process::Command;

/// What shells give for a command that they cannot find, and one that they cannot start.
pub const NOT_FOUND: u8 = 127;
const NOT_STARTED: u8 = 126;

/// Replaces this process, so that signals and the exit status are the command's own.
#[cfg(unix)]
pub fn become_command(command: &mut Command) -> io::Result<u8> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
pub fn become_command(command: &mut Command) -> io::Result<u8> {
    std::process::exit(command.status()?.code().unwrap_or(1))
}

/// The exit status for a program that did not start.
pub fn status_for(error: &io::Error) -> u8 {
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_STARTED }
}
