use std::{fmt, io};

use cudascout_base::Error;
use serde::{Deserialize, Serialize};

/// Why a probe gave no result. It is shown as the end of a sentence about the library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProbeFailure {
    /// The child process could not be run, for this cause.
    NotRun(String),
    /// It gave no answer in this many seconds.
    TimedOut(u64),
    /// It ended with this status, and no answer.
    Crashed(String),
    /// The library could not be loaded or lacks a function, in the loader's words.
    NotLoaded(String),
    /// One of the library's functions gave an error.
    Status { function: String, code: i32, name: Option<String> },
    /// A kernel ran, and computed something else than it must.
    WrongResult,
}

/// The library does not match the kernel module, or may not be newer than it on this GPU.
const MISMATCHES: [i32; 2] = [803, 804];

impl ProbeFailure {
    /// Whether the driver's library and its kernel module do not belong together.
    pub fn is_mismatch(&self) -> bool {
        self.code().is_some_and(|code| MISMATCHES.contains(&code))
    }

    /// The error's number, if a function gave one.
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
            Self::NotLoaded(words) => write!(f, "is unusable: {words}"),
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
