//! Ending cleanly on Ctrl-C or `kill`: running tools are stopped, and temporary files removed.

use std::sync::atomic::{AtomicI32, Ordering};

/// The signal that came, or 0.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// Runs `work`. If a signal asks the process to end meanwhile, every tool is stopped and none is
/// started, so that `work` soon returns. The signal then ends the process.
pub fn deferred_during<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    let _handlers = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM].map(Handler::install);
    work()
}

pub(crate) fn is_pending() -> bool {
    RECEIVED.load(Ordering::Relaxed) != 0
}

/// Notes one signal in `RECEIVED` until it is dropped, and then lets the signal take its course.
#[cfg(target_os = "linux")]
struct Handler {
    signal: libc::c_int,
    previous: libc::sighandler_t,
}

#[cfg(target_os = "linux")]
impl Handler {
    fn install(signal: libc::c_int) -> Self {
        extern "C" fn note(signal: libc::c_int) {
            RECEIVED.store(signal, Ordering::Relaxed);
        }
        // SAFETY: `note` only stores to an atomic, which a signal handler may do.
        let previous = unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
        // `nohup` has told the process to ignore it.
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
