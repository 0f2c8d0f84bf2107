//! The client that a compile uses to reach a remote cache and its workers.
//!
//! There is no network code here, because every build script compiles this crate. Each request goes
//! over a Unix socket to the *relay*, a background process that serves all the compiles of a build.
//! The relay keeps the connections open, uploads while the build goes on, and knows when the remote
//! is down. Its code is in `cudascout-remote`.

pub mod frames;
pub mod protocol;
#[cfg(target_os = "linux")]
pub mod socket;

use std::sync::{Mutex, PoisonError};

use cudascout_base::{System, vars};

use self::protocol::{Answer, Reply, Request};
use crate::digest::Digest;

/// A client for the remote cache that `CUDASCOUT_REMOTE` names.
pub struct Remote {
    system: System,
    /// The warnings that have not been shown to the user yet.
    warnings: Mutex<Vec<String>>,
    /// Set after a failure to reach the relay (the process that talks to the remote cache), so that
    /// this process does not try again.
    is_unreachable: Mutex<bool>,
}

impl Remote {
    /// Returns whether `CUDASCOUT_REMOTE` is set, and `CUDASCOUT_OFFLINE` does not forbid its use.
    pub fn is_enabled(system: &System) -> bool {
        system.text_var(vars::REMOTE).is_some() && !system.is_on(vars::OFFLINE)
    }

    pub(crate) fn new(system: &System) -> Option<Self> {
        Self::is_enabled(system).then(|| Self {
            system: system.clone(),
            warnings: Mutex::default(),
            is_unreachable: Mutex::new(false),
        })
    }

    /// Returns a digest of the remote's URL without its user name and password, or `None` if no
    /// remote is configured.
    pub(crate) fn identity(system: &System) -> Option<Digest> {
        let url = system.text_var(vars::REMOTE)?;
        let (scheme, rest) = url.split_once("://").unwrap_or(("file", &url));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let host = authority.rsplit('@').next().unwrap_or(authority);
        Some(Digest::of(format!("{scheme}://{host}/{}", path.trim_end_matches('/'))))
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.system.is_on(vars::REMOTE_WRITE)
    }

    pub(crate) fn has_remote_execution(&self) -> bool {
        self.system.is_on(vars::REMOTE_EXEC)
    }

    /// Sends a request and its attached byte strings to the relay. Returns the answer and its
    /// attached byte strings. The answer is [`Answer::Nothing`] if the relay cannot be reached, or
    /// once `should_stop` returns `true`.
    pub(crate) fn ask(
        &self,
        request: &Request,
        parts: &[&[u8]],
        should_stop: &dyn Fn() -> bool,
    ) -> (Answer, Vec<Vec<u8>>) {
        let is_unreachable = || self.is_unreachable.lock().unwrap_or_else(PoisonError::into_inner);
        if *is_unreachable() {
            return (Answer::Nothing, Vec::new());
        }
        match exchange(&self.system, request, parts, should_stop) {
            Ok((Reply { answer, warnings }, parts)) => {
                self.warn(warnings);
                return (answer, parts);
            }
            Err(_) if should_stop() => {}
            Err(error) => {
                if !std::mem::replace(&mut *is_unreachable(), true) {
                    self.warn([format!("the remote cache is not used: {error}")]);
                }
            }
        }
        (Answer::Nothing, Vec::new())
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn warn(&self, more: impl IntoIterator<Item = String>) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).extend(more);
    }
}

#[cfg(target_os = "linux")]
fn exchange(
    system: &System,
    request: &Request,
    parts: &[&[u8]],
    should_stop: &dyn Fn() -> bool,
) -> std::io::Result<(Reply, Vec<Vec<u8>>)> {
    socket::exchange(&socket::connect(system)?, request, parts, should_stop)
}

#[cfg(not(target_os = "linux"))]
fn exchange(
    _: &System,
    _: &Request,
    _: &[&[u8]],
    _: &dyn Fn() -> bool,
) -> std::io::Result<(Reply, Vec<Vec<u8>>)> {
    Err(std::io::Error::other("it needs Linux"))
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    #[test]
    fn a_remote_is_the_same_with_another_password_and_not_with_another_prefix() {
        let of = |url| Remote::identity(&Machine::linux().system().with_var(vars::REMOTE, url));
        assert_eq!(of("https://me:secret@host/v1/"), of("https://host/v1"));
        assert_ne!(of("/srv/v1@corp"), of("/srv/v2@corp"));
    }
}
