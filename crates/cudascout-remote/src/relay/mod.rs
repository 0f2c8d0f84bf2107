//! The main loop of the relay, the background process that talks to the remote cache. It accepts
//! connections from compiles, and decides when to exit.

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

/// How long a relay process that several builds share waits for the next compile before it exits.
const IDLE_TIME: Duration = Duration::from_secs(20);
/// How long a shared relay waits after a problem with the remote. It stays longer, because a new
/// relay would make the build wait for the remote again, and repeat the warning.
const IDLE_TIME_AFTER_PROBLEM: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Runs the relay on the listening socket that is this process's standard input.
///
/// With `shared` as `None`, the relay belongs to one build: it passes its warnings to `warn`, and
/// exits when it is told to. Otherwise `shared` is the socket's path, and the relay passes its
/// warnings to the next compile, and exits when it is idle.
pub fn serve(system: &System, shared: Option<&Path>, warn: fn(&str)) -> Result<()> {
    allow_many_connections();
    // Without this, printing a warning under `stty tostop` would suspend this process.
    //
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    let runtime = runtime().cannot("start", "the relay".as_ref())?;
    let served = runtime.block_on(async {
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;
        let relay = Arc::new(Relay::new(system, shared.is_none().then_some(warn)));
        accept(tokio::net::UnixListener::from_std(listener)?, &relay, shared).await
    });
    // Do not wait for the runtime's tasks: a read from a stalled disk cannot be cancelled.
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
                // If we run out of file descriptors or threads, this one compile goes without the
                // remote cache, and the others are still served.
                let started =
                    accepted.and_then(|(stream, _)| relay.serve_in_thread(stream.into_std()?));
                if let Err(error) = started {
                    log::debug!("a compile's connection to the remote cache's relay process was dropped: \
                         {error}");
                    tokio::time::sleep(POLL_INTERVAL / 10).await;
                }
                last_busy = Instant::now();
            }
        }
        // Each request and each upload in progress holds a clone of the `Arc`.
        if Arc::strong_count(relay) > 1 {
            last_busy = Instant::now();
        }
        let Some(socket) = shared else { continue };
        let idle_time = if relay.has_warned() { IDLE_TIME_AFTER_PROBLEM } else { IDLE_TIME };
        if is_closing && last_busy.elapsed() > POLL_INTERVAL {
            return Ok(());
        }
        // Remove the socket some time before exiting, so that a compile that has just connected is
        // still served.
        if !is_closing && last_busy.elapsed() > idle_time {
            _ = std::fs::remove_file(socket);
            (last_busy, is_closing) = (Instant::now(), true);
        }
    }
}

/// Raises the limit on open files to its maximum. Each step that waits for a remote worker holds a
/// connection, so a `-j200` build can exceed the usual soft limit of 1024.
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
