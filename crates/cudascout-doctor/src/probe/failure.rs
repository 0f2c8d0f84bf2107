use std::{fmt, io};

use cudascout_base::Error;
use serde::{Deserialize, Serialize};

/// Why a probe, a test of a library in a child process, failed. Its `Display` text completes a
/// sentence such as "the driver ...".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProbeFailure {
    /// The child process could not be run. The string is the reason.
    NotRun(String),
    /// The child gave no answer in this many seconds.
    TimedOut(u64),
    /// The child exited with this status, without an answer.
    Crashed(String),
    /// The library could not be loaded, or lacks a function. The string is the loader's message.
    NotLoaded(String),
    /// One of the library's functions returned an error code.
    Status { function: String, code: i32, name: Option<String> },
    /// A kernel ran, but its result was wrong.
    WrongResult,
}

/// The CUDA error codes for a driver library that does not match the kernel module (803), and for a
/// compatibility driver on a GPU that does not support one (804).
const MISMATCH_CODES: [i32; 2] = [803, 804];

impl ProbeFailure {
    /// Returns whether the driver's library is incompatible with its kernel module.
    pub fn is_mismatch(&self) -> bool {
        self.code().is_some_and(|code| MISMATCH_CODES.contains(&code))
    }

    /// Returns the error code, if the failure is one that a function returned.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }
}

impl fmt::Display for ProbeFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRun(cause) => write!(f, "could not be run: {cause}"),
            Self::TimedOut(seconds) => write!(f, "gave no answer in {seconds} seconds"),
            Self::Crashed(status) => write!(f, "crashed the process that asked it ({status})"),
            Self::NotLoaded(message) => write!(f, "is unusable: {message}"),
            Self::Status { function, code, name: None } => {
                write!(f, "gave error {code} from {function}")
            }
            Self::Status { function, code, name: Some(name) } => {
                write!(f, "gave error {code} ({name}) from {function}")
            }
            Self::WrongResult => f.write_str("computed a wrong result"),
        }
    }
}

impl From<io::Error> for ProbeFailure {
    fn from(error: io::Error) -> Self {
        Self::NotRun(error.to_string())
    }
}

impl From<Error> for ProbeFailure {
    fn from(error: Error) -> Self {
        Self::NotLoaded(error.message().to_owned())
    }
}
