use std::ffi::OsStr;
use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};

/// A 128-bit hash of a list of values. The folders of homes (assembled `CUDA_HOME` trees) and of
/// locked toolkits are named by this hash, so the algorithm must never change. It is not
/// cryptographic; the compiler cache uses SHA-256 instead.
#[derive(Clone, Default)]
pub struct Digest(SipHasher13);

impl Digest {
    /// Adds a value. Its length is hashed too, so that `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.write(&(bytes.len() as u64).to_le_bytes());
        self.0.write(bytes);
        self
    }

    /// Adds text or a path.
    pub fn text(self, text: impl AsRef<OsStr>) -> Self {
        self.bytes(text.as_ref().as_encoded_bytes())
    }

    /// Adds a file's size and modification time, which change when it is rewritten or replaced.
    pub fn size_and_mtime(self, file: &std::fs::Metadata) -> Self {
        let modified =
            file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        self.bytes(&file.len().to_le_bytes())
            .bytes(&modified.unwrap_or_default().as_nanos().to_le_bytes())
    }

    /// Returns the hash as 32 hexadecimal digits.
    pub fn hex(&self) -> String {
        format!("{:032x}", self.0.finish128().as_u128())
    }
}
