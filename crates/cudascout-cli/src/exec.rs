//! Handing this process over to another program, or waiting for one as if it had.

use std::io;
use std::process::{Command, ExitStatus};

/// What shells give for a command that they cannot find, and one that they cannot start.
pub const NOT_FOUND: u8 = 127;
const NOT_STARTED: u8 = 126;

/// Replaces this process, so that signals and the exit status are the command's own.
#[cfg(unix)]
pub fn exec_command(command: &mut Command) -> io::Result<u8> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
pub fn exec_command(command: &mut Command) -> io::Result<u8> {
    command.status().map(propagate_status)
}

/// The exit status for a program that did not start.
pub fn status_for(error: &io::Error) -> u8 {
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_STARTED }
}

/// Runs a command to its end. A signal that a process sends to this one goes to the command instead.
#[cfg(target_os = "linux")]
pub fn wait_for_command(command: &mut Command) -> io::Result<ExitStatus> {
    use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

    // Another thread of an embedding program may take the signal of the command's end.
    const BETWEEN_LOOKS: libc::timespec = libc::timespec { tv_sec: 1, tv_nsec: 0 };
    cudascout_action::kill_when_thread_exits(command);
    // SAFETY: it takes two numbers. A parent may have ignored this signal, and no child could then be waited for.
    unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
    let mut child = command.spawn()?;
    let signals = signal_set(&[SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut()) };
    loop {
        if let Some(status) = child.try_wait()? {
            // SAFETY: as above. Ctrl-C can then end whatever this process goes on to wait for.
            unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut()) };
            return Ok(status);
        }
        // SAFETY: zeros are a valid `siginfo_t`, and the three pointers are to live values. The child has
        // not been waited for, so its number is still its own.
        unsafe {
            let mut sender: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigtimedwait(&signals, &mut sender, &BETWEEN_LOOKS);
            // The terminal sends Ctrl-C to the command too, but a hang-up only to its first process.
            if signal > 0 && signal != SIGCHLD && (sender.si_code <= 0 || signal == SIGHUP) {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn wait_for_command(command: &mut Command) -> io::Result<ExitStatus> {
    command.status()
}

/// Gives a command's exit status. If a signal ended the command, it ends this process too.
#[cfg(target_os = "linux")]
pub fn propagate_status(status: ExitStatus) -> u8 {
    let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) else {
        return status.code().unwrap_or(1) as u8;
    };
    // SAFETY: these calls take numbers and an initialised set. The first keeps a core dump of ours from
    // replacing the command's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set(&[signal]), std::ptr::null_mut());
        libc::raise(signal);
    }
    // The first process of a container ignores a signal from itself.
    128 + signal as u8
}

/// A status on Windows may not fit a byte.
#[cfg(not(target_os = "linux"))]
pub fn propagate_status(status: ExitStatus) -> u8 {
    std::process::exit(status.code().unwrap_or(1))
}

#[cfg(target_os = "linux")]
fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
    // SAFETY: zeros are a valid set, and both functions only write to it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.iter().for_each(|signal| _ = libc::sigaddset(&mut set, *signal));
        set
    }
}
