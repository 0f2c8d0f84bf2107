use std::fmt;

use crate::facts::Fact;
use crate::key::Difference;

/// Why the cache has no result for a key.
#[derive(Clone, Debug, PartialEq)]
pub enum Miss {
    /// The cache is switched off, or no folder could be found for it.
    NoCache,
    /// No result was ever stored for the key, or it has been evicted.
    Absent,
    /// The stored result is corrupt.
    Damaged,
    /// The cache key differs from the last one for the same source file or step, as after a flag
    /// has changed.
    KeyChanged(Difference),
    /// The key has a stored result, but this condition for reusing it, such as a header's contents,
    /// is no longer true.
    FactBroken(Box<Fact>),
}

/// Formats the reason for the user. With `{:#}`, a changed key also shows the values that differ.
impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCache => f.write_str("there is no cache"),
            Self::Absent => f.write_str("it is not in the cache"),
            Self::Damaged => f.write_str("its entry in the cache was damaged"),
            Self::KeyChanged(difference) => difference.fmt(f),
            Self::FactBroken(fact) => fact.write_broken(f),
        }
    }
}
