//! Starting and ending the relay of one build.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use cudascout_action::remote::protocol::{Answer, Request, Traffic};
use cudascout_action::remote::socket;
use cudascout_base::{Context, Result, System, files, vars};
use cudascout_store::disk::Staging;

/// A relay that serves one build. It is killed when this is dropped, or when this thread ends.
pub struct BuildRelay {
    process: Child,
    /// It is opened at the start, and carries the request to finish.
    control: UnixStream,
    folder: Staging,
    system: System,
}

impl BuildRelay {
    /// `command` must lead to [`serve`](super::serve).
    pub fn start(mut command: Command, system: &System) -> Result<Self> {
        let folder = Staging::within(&files::absolute(&std::env::temp_dir()))?;
        let (listener, control) = socket::bind_for_build(folder.path(), system)
            .cannot("make a socket in", folder.path())?;
        cudascout_action::tie_to_this_thread(&mut command);
        // Its own files go with its socket, even if it is killed.
        socket::hand_over(&mut command, listener).env("TMPDIR", folder.path());
        let process = command.spawn().cannot("start", command.get_program().as_ref())?;
        Ok(Self { process, control, folder, system: system.clone() })
    }

    /// The variable that leads a compile to it.
    pub fn variable(&self) -> (&'static str, &Path) {
        (vars::RELAY, self.folder.path())
    }

    /// Waits for the uploads, and gives the counts of the whole build. `while_waiting` is called ten times
    /// a second.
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
