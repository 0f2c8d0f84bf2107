//! What this machine remembers from earlier runs: the digests of files, and each step's last cache
//! key, duration and peak memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::digest::Digest;
use crate::packing;

/// The subfolder of the cache folder for what is remembered between runs, such as file digests and
/// each step's peak memory.
pub const NOTES: &str = "notes";

/// A small store on disk for what is remembered between runs. It maps a string (the *subject*),
/// such as "memory of ptxas", to a JSON value. Clones share the count of bytes written.
#[derive(Clone)]
pub struct Notes {
    folder: Option<PathBuf>,
    written: Arc<AtomicU64>,
}

impl Notes {
    /// Opens the notes in a cache folder. With `None`, nothing is read or saved.
    pub fn in_cache(cache: Option<&Path>) -> Self {
        Self { folder: cache.map(|cache| cache.join(NOTES)), written: Arc::default() }
    }

    /// Returns the value saved under `subject`, or `None` if it is missing or fails its checksum.
    pub fn read<T: DeserializeOwned>(&self, subject: &str) -> Option<T> {
        let bytes = packing::read(&self.path(subject)?).ok()??;
        let (checksum, json) = bytes.split_at_checked(64)?;
        if checksum != Digest::of(json).to_string().as_bytes() {
            return None;
        }
        serde_json::from_slice(json).ok()
    }

    pub fn write(&self, subject: &str, value: &impl Serialize) {
        let (Some(path), Ok(json)) = (self.path(subject), serde_json::to_string(value)) else {
            return;
        };
        let size = packing::write(&path, format!("{}{json}", Digest::of(&json)).as_bytes());
        self.written.fetch_add(size, Ordering::Relaxed);
    }

    /// Returns the number of bytes written since this method was last called.
    pub fn take_written(&self) -> u64 {
        self.written.swap(0, Ordering::Relaxed)
    }

    fn path(&self, subject: &str) -> Option<PathBuf> {
        Some(packing::path_for(self.folder.as_ref()?, Digest::of(subject)))
    }
}
