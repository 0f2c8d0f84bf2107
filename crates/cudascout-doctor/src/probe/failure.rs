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
    Status { function: String, code: i32 },
}

pub fn check(function: &str, code: i32) -> Result<(), ProbeFailure> {
    if code == 0 {
        Ok(())
    } else {
        Err(ProbeFailure::Status { function: function.to_owned(), code })
    }
}

impl fmt::Display for ProbeFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRun(cause) => write!(f, "could not be run: {cause}"),
            Self::TimedOut(seconds) => write!(f, "gave no answer in {seconds} seconds"),
            Self::Crashed(status) => write!(f, "crashed ({status})"),
            Self::NotLoaded(words) => write!(f, "is unusable: {words}"),
            Self::Status { function, code } => {
                let meaning = match code {
                    34 => ", as a stub does",
                    803 => ": the library does not match the kernel module",
                    804 => ": this GPU cannot use a compatibility driver",
                    _ => "",
                };
                write!(f, "gave error {code} from {function}{meaning}")
            }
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
