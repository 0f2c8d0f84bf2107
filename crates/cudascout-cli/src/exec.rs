//! Runs another program so that its signals and exit status appear to be this process's.

use std::io;
use std::process::{Command, ExitStatus};

/// The exit status that shells use for a command that they cannot find.
pub const NOT_FOUND: u8 = 127;
/// The exit status that shells use for a command that exists but cannot be started.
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

/// Returns the exit status for a program that did not start.
pub fn status_for(error: &io::Error) -> u8 {
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_STARTED }
}

/// Runs a command and waits for it. Signals that other processes send to this one are forwarded to
/// the command.
#[cfg(target_os = "linux")]
pub fn wait_for_command(command: &mut Command) -> io::Result<ExitStatus> {
    use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

    // In an embedding program, another thread may receive the `SIGCHLD`, so the wait also polls.
    const POLL_INTERVAL: libc::timespec = libc::timespec { tv_sec: 1, tv_nsec: 0 };
    cudascout_action::kill_when_thread_exits(command);
    // SAFETY: the call takes only integers. If our parent ignored `SIGCHLD`, we inherit that, and
    // could not wait for any child.
    unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
    let mut child = command.spawn()?;
    let signals = signal_set(&[SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut()) };
    loop {
        if let Some(status) = child.try_wait()? {
            // SAFETY: the set is initialised, and the old mask is not asked for. Unblocking lets
            // Ctrl-C interrupt later waits, such as the one for uploads.
            unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut()) };
            return Ok(status);
        }
        // SAFETY: zeros are a valid `siginfo_t`, and the three pointers are to live values. The
        // child has not been reaped, so its process ID cannot have been reused.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigtimedwait(&signals, &mut info, &POLL_INTERVAL);
            // Signals from the terminal, such as Ctrl-C, reach the command directly. `SIGHUP` is
            // the exception: only the terminal's controlling process receives it.
            if signal > 0 && signal != SIGCHLD && (info.si_code <= 0 || signal == SIGHUP) {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn wait_for_command(command: &mut Command) -> io::Result<ExitStatus> {
    command.status()
}

/// Returns a command's exit status. If a signal killed the command, raises the same signal in this
/// process.
#[cfg(target_os = "linux")]
pub fn propagate_status(status: ExitStatus) -> u8 {
    let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) else {
        return status.code().unwrap_or(1) as u8;
    };
    // SAFETY: these calls take integers and an initialised set. `prctl` stops this process from
    // dumping core, which would overwrite the command's core dump.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set(&[signal]), std::ptr::null_mut());
        libc::raise(signal);
    }
    // Process 1 of a container ignores a signal from itself, so report the signal as shells do.
    128 + signal as u8
}

/// Exits with the command's status, which on Windows may not fit in the `u8` return value.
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
