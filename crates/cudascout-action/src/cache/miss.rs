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
    /// The key differs from the one that the same piece of work, such as a source file, had last
    /// time.
    KeyChanged(Difference),
    /// The key has a stored result, but this condition for reusing it is no longer true.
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
