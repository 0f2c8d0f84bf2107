//! Exiting cleanly on Ctrl-C or `kill`: running tools are stopped, and temporary files are removed.

use std::sync::atomic::{AtomicI32, Ordering};

/// The number of the signal that was received, or 0 if none was.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// Runs `work` with `SIGHUP`, `SIGINT` and `SIGTERM` deferred. If one arrives, every running tool
/// is stopped and no new one is started, so that `work` soon returns. The signal is then raised
/// again, which ends the process.
pub fn deferred_during<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    let _handlers = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM].map(Handler::install);
    work()
}

/// Returns whether a deferred signal has asked this process to exit.
pub(crate) fn is_pending() -> bool {
    RECEIVED.load(Ordering::Relaxed) != 0
}

/// A handler that only records one signal in `RECEIVED`. On drop, it restores the previous handler,
/// and raises the signal again if it had arrived.
#[cfg(target_os = "linux")]
struct Handler {
    signal: libc::c_int,
    previous: libc::sighandler_t,
}

#[cfg(target_os = "linux")]
impl Handler {
    fn install(signal: libc::c_int) -> Self {
        extern "C" fn record(signal: libc::c_int) {
            RECEIVED.store(signal, Ordering::Relaxed);
        }
        // SAFETY: `record` only stores to an atomic, which a signal handler may do.
        let previous = unsafe { libc::signal(signal, record as *const () as libc::sighandler_t) };
        // If the signal was being ignored, as under `nohup`, keep ignoring it.
        if previous == libc::SIG_IGN {
            // SAFETY: ignoring a signal runs no code.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        Self { signal, previous }
    }
}

#[cfg(target_os = "linux")]
impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: the previous handler was valid when it was replaced, and `raise` takes a number.
        unsafe {
            libc::signal(self.signal, self.previous);
            if RECEIVED.load(Ordering::Relaxed) == self.signal {
                libc::raise(self.signal);
            }
        }
    }
}
