use std::{fmt, io};

use crate::platform::Platform;

/// Why a file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Defect {
    /// Opening or reading it failed, in the system's words.
    Unreadable(String),
    /// It has no bytes.
    Empty,
    /// It is neither ELF, PE nor an archive.
    NotBinary,
    /// Its headers name bytes past its end.
    Truncated,
    /// Its headers make no sense, in this way.
    Damaged(String),
    /// Built for this platform, or for one that CUDA does not run on.
    Foreign(Option<Platform>),
    /// It only stands in for a library at link time.
    Stub,
    /// It is a tool that nobody may run.
    NotExecutable,
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(cause) => write!(f, "cannot be read: {cause}"),
            Self::Empty => f.write_str("is an empty file"),
            Self::NotBinary => f.write_str("is not a library or a program"),
            Self::Truncated => f.write_str("is truncated"),
            Self::Damaged(cause) => write!(f, "is damaged or truncated: {cause}"),
            Self::Foreign(Some(platform)) => write!(f, "is built for {platform}"),
            Self::Foreign(None) => f.write_str("is built for another architecture"),
            Self::Stub => f.write_str("is a stub, for linking only"),
            Self::NotExecutable => f.write_str("is not executable"),
        }
    }
}

impl std::error::Error for Defect {}

impl From<io::Error> for Defect {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}
