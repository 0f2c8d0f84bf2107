use std::fmt;
use std::path::PathBuf;

use crate::call::Uncached;

/// Why the cache has no result for a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Miss {
    /// The cache is switched off, or has no folder.
    NoCache,
    /// Nothing like it was compiled before.
    Absent,
    /// Its entry failed its checksum.
    Damaged,
    /// This part of its key, such as "the flags", differs from the last time.
    KeyChanged(&'static str),
    /// This file, which it read, has changed.
    FileChanged(PathBuf),
    /// This file would now be included, in place of another or of none.
    FileAppeared(PathBuf),
    /// It was compiled in another folder, whose path matters to the result.
    Moved,
    /// It is left to nvcc, or its result cannot be kept.
    Uncached(Uncached),
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCache => f.write_str("there is no cache"),
            Self::Absent => f.write_str("it is not in the cache"),
            Self::Damaged => f.write_str("its entry in the cache was damaged"),
            Self::KeyChanged(part) => write!(f, "{part} changed"),
            Self::FileChanged(path) => write!(f, "{} changed", path.display()),
            Self::FileAppeared(path) => write!(f, "{} is new", path.display()),
            Self::Moved => f.write_str("its folder changed, and the path reaches the output"),
            Self::Uncached(reason) => write!(f, "it is not cached: {reason}"),
        }
    }
}
