use std::{fmt, io};

use crate::platform::Platform;

/// Why a file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Defect {
    /// Opening or reading the file failed, with this message from the operating system.
    Unreadable(String),
    /// The file is empty.
    Empty,
    /// The file is not an ELF file, a PE file or a static library.
    NotBinary,
    /// The file's headers refer to bytes past its end.
    Truncated,
    /// The file's headers are invalid. The string says how.
    Damaged(String),
    /// The file is built for the wrong platform. `None` is a platform that CUDA does not run on.
    Foreign(Option<Platform>),
    /// The file is a stub library, which can be linked against but does not work at run time.
    Stub,
    /// The file is a program without execute permission.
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
