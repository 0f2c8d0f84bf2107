use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::facts::Fact;

/// One cached result. A key can have several entries with different facts, such as one for each
/// version of a header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The digest of the cache key that the result was stored under.
    pub key: Digest,
    /// The conditions that must still be true to reuse the result. Their paths are in the
    /// relocatable form of [`crate::Roots::to_stored_path`].
    pub facts: Vec<Fact>,
    /// The digest of each output file, by name.
    pub outputs: BTreeMap<String, Digest>,
    /// The digests of standard output and standard error, or `None` if both are empty.
    pub printed: Option<[Digest; 2]>,
    /// How long the result took to compile.
    pub milliseconds: u64,
}

impl Entry {
    /// Serialises the entry as JSON.
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an entry has only text for keys")
    }

    /// Parses the output of [`Self::encode`]. Returns `None` if `bytes` is not a valid entry.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}
