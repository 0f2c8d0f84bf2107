//! Starting and stopping the relay, the background process that talks to the remote cache, for one
//! build.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use cudascout_action::remote::protocol::{Answer, Request, Traffic};
use cudascout_action::remote::socket;
use cudascout_base::{Context, Result, System, files, vars};
use cudascout_store::disk::Staging;

/// A handle to one build's relay, the process that talks to the remote cache. The process is killed
/// when this is dropped, or when the thread that started it exits.
pub struct BuildRelay {
    process: Child,
    /// A connection that is opened at the start, and later carries the request to finish.
    control: UnixStream,
    folder: Staging,
    system: System,
}

impl BuildRelay {
    /// Starts a relay. `command` must run a program that calls [`serve`](super::serve).
    pub fn start(mut command: Command, system: &System) -> Result<Self> {
        let folder = Staging::new_in(&files::absolute(&std::env::temp_dir()))?;
        let (listener, control) = socket::bind_for_build(folder.path(), system)
            .cannot("make a socket in", folder.path())?;
        cudascout_action::kill_when_thread_exits(&mut command);
        // The relay's temporary files go in the socket's folder, so that they are removed even if
        // it is killed.
        socket::pass_listener(&mut command, listener).env("TMPDIR", folder.path());
        let process = command.spawn().cannot("start", command.get_program().as_ref())?;
        Ok(Self { process, control, folder, system: system.clone() })
    }

    /// Returns the name and value of the environment variable that tells a compile where this
    /// relay's socket is.
    pub fn variable(&self) -> (&'static str, &Path) {
        (vars::RELAY, self.folder.path())
    }

    /// Waits for the pending uploads, and returns the traffic of the whole build. `while_waiting`
    /// is called ten times a second.
    pub fn finish(self, while_waiting: &dyn Fn()) -> io::Result<Traffic> {
        let never_stop = || {
            while_waiting();
            false
        };
        let others = socket::connect_to_others(self.folder.path(), &self.system);
        let mut total = Traffic::default();
        for relay in [&self.control].into_iter().chain(&others) {
            match socket::exchange(relay, &Request::Finish, &[], &never_stop)?.0.answer {
                Answer::Finished(traffic) => total.add(traffic),
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        Ok(total)
    }
}

impl Drop for BuildRelay {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
