//! What this machine remembers of earlier runs: the digests of its files, and each step's last key,
//! time and memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::digest::Digest;
use crate::packing;

/// Their folder within a cache's.
pub const NOTES: &str = "notes";

/// Small values by subject. A clone shares the count of bytes.
#[derive(Clone)]
pub struct Notes {
    folder: Option<PathBuf>,
    written: Arc<AtomicU64>,
}

impl Notes {
    /// The notes in a cache's folder. Without a folder, nothing is remembered.
    pub fn within(cache: Option<&Path>) -> Self {
        Self { folder: cache.map(|cache| cache.join(NOTES)), written: Arc::default() }
    }

    /// `None` too if the note is damaged.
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

    /// The bytes that were written since the last call.
    pub fn take_written(&self) -> u64 {
        self.written.swap(0, Ordering::Relaxed)
    }

    fn path(&self, subject: &str) -> Option<PathBuf> {
        Some(packing::path_for(self.folder.as_ref()?, Digest::of(subject)))
    }
}
