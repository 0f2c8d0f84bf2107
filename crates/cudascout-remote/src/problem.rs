use std::error::Error;
use std::{fmt, io};

/// Why a request to the remote failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// The connection could not be made, or it broke. The string is the cause.
    Unreachable(String),
    /// The request ran into its time limit.
    TimedOut,
    Unauthorised,
    /// The remote is out of space, or rejects a file of this size.
    Full,
    /// The server answered with this error.
    Refused(String),
    /// The data from the server was malformed, or did not match its checksum.
    Damaged,
    /// The request was not sent, because it carries a credential and the connection has no TLS.
    NoTls,
    /// The server does not support SHA-256 digests.
    NoSha256,
    /// The server does not store this client's uploads.
    RejectsUploads,
    HasNoWorkers,
    /// Our actions have been waiting in the server's queue, and no worker has started any.
    NoWorkerIsFree,
    /// An action failed on a worker although it succeeds locally, or an output of it is missing.
    FailedOnWorker,
    /// Something went wrong on this machine, such as reading a file.
    Local(String),
}

impl Problem {
    /// Returns whether the problem may affect only one result or action, so that other requests are
    /// still worth making.
    pub fn may_be_isolated(&self) -> bool {
        matches!(self, Self::Damaged | Self::FailedOnWorker | Self::Local(_))
    }

    /// Returns whether the problem suggests that the whole server is down.
    pub fn is_connection_failure(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::TimedOut)
    }
}

/// Returns an error and its chain of sources, outermost first.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Returns the message of the innermost source, such as "Connection refused". The outer errors
/// quote URLs, which may contain a token.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Local(error.to_string())
    }
}

/// Formats the problem as the rest of a sentence that starts with "the remote cache URL".
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) => write!(f, "cannot be reached ({cause})"),
            Self::TimedOut => f.write_str("did not answer in time"),
            Self::Unauthorised => f.write_str("denied access"),
            Self::Full => f.write_str("is full, or the result is too large for it"),
            Self::Refused(answer) => write!(f, "answered with an error ({answer})"),
            Self::Damaged => f.write_str("sent damaged data"),
            Self::NoTls => f.write_str("has no TLS, so the credentials were not sent to it"),
            Self::NoSha256 => f.write_str("does not support SHA-256 digests"),
            Self::RejectsUploads => f.write_str("does not accept uploads from this client"),
            Self::HasNoWorkers => f.write_str("does not offer remote execution"),
            Self::NoWorkerIsFree => f.write_str(
                "started none of the queued steps for a minute; check that some worker matches \
                 CUDASCOUT_REMOTE_PLATFORM",
            ),
            Self::FailedOnWorker => f.write_str("failed to run a step that works on this machine"),
            Self::Local(cause) => write!(f, "cannot be used from this machine ({cause})"),
        }
    }
}

impl Error for Problem {}
