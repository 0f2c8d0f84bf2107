//! The relay's process: accepting the compiles of a build, and knowing when to end.

mod for_build;
mod requests;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudascout_base::{Context, Result, System};
use tokio::runtime::Runtime;

pub use self::for_build::BuildRelay;
use self::requests::Relay;

/// How long a shared relay waits for the next compile.
const IDLE_TIME: Duration = Duration::from_secs(20);
/// After a problem it waits longer. A new relay would make the build wait for the remote again, and warn again.
const IDLE_TIME_AFTER_PROBLEM: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Serves the socket that is this process's standard input.
///
/// A build's own relay gives its warnings to `warn`, and ends when it is told to. A shared one, whose socket is
/// at `shared`, hands them to the next compile, and ends when it is idle.
pub fn serve(system: &System, shared: Option<&Path>, warn: fn(&str)) -> Result<()> {
    allow_many_connections();
    // SAFETY: ignoring a signal runs no code. With `stty tostop`, a warning would else stop this process.
    unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    let runtime = runtime().cannot("start", "the relay".as_ref())?;
    let served = runtime.block_on(async {
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;
        let relay = Arc::new(Relay::new(system, shared.is_none().then_some(warn)));
        accept(tokio::net::UnixListener::from_std(listener)?, &relay, shared).await
    });
    // A read from a stalled disk cannot be stopped.
    runtime.shutdown_background();
    served.cannot("serve", "the relay's socket".as_ref())
}

pub fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()
}

async fn accept(
    listener: tokio::net::UnixListener,
    relay: &Arc<Relay>,
    shared: Option<&Path>,
) -> io::Result<()> {
    let (mut last_busy, mut is_closing) = (Instant::now(), false);
    loop {
        tokio::select! {
            () = relay.finished() => return Ok(()),
            () = tokio::time::sleep(POLL_INTERVAL) => {}
            accepted = listener.accept() => {
                // For lack of files or threads, one compile may have to go without. The others go on.
                if let Err(error) = accepted.and_then(|(stream, _)| relay.serve_in_thread(stream.into_std()?)) {
                    log::debug!("the relay dropped a connection: {error}");
                    tokio::time::sleep(POLL_INTERVAL / 10).await;
                }
                last_busy = Instant::now();
            }
        }
        // Each request and each upload has a clone.
        if Arc::strong_count(relay) > 1 {
            last_busy = Instant::now();
        }
        let Some(socket) = shared else { continue };
        let idle_time = if relay.has_warned() { IDLE_TIME_AFTER_PROBLEM } else { IDLE_TIME };
        if is_closing && last_busy.elapsed() > POLL_INTERVAL {
            return Ok(());
        }
        // The socket goes first, so that a compile which has just connected is still served.
        if !is_closing && last_busy.elapsed() > idle_time {
            _ = std::fs::remove_file(socket);
            (last_busy, is_closing) = (Instant::now(), true);
        }
    }
}

/// With `-j200`, each step that waits for a worker has a connection. The usual soft limit is 1024 files.
fn allow_many_connections() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
