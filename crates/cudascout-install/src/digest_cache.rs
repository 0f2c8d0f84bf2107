//! A cache of the digests of large files, so that checking a toolkit does not read a gigabyte.
//!
//! A digest is reused while the file's *stamp* is unchanged: its device, inode, size, mtime and
//! ctime. Any write updates the ctime, which no tool can set back. A write within the same clock
//! tick could still go unnoticed, so a cached digest is never the reason to delete a file.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudascout_action::Digest;
use cudascout_base::{System, files, storage};
use cudascout_store::disk;

/// The digest of a file below this size is not cached, because hashing the file again is quicker.
const MIN_CACHED_SIZE: u64 = 64 << 10;
/// The cache of file digests is emptied when it has this many entries, since nothing else removes
/// those of deleted files.
const MAX_ENTRIES: usize = 20_000;

/// Computes the digests of files, and caches those of large files. The cache is saved when this
/// value is dropped.
pub struct DigestCache {
    file: Option<PathBuf>,
    /// The cached digests, keyed by device and inode, so that all the hard links to a file share
    /// one entry.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    by_identity: HashMap<String, (String, Digest)>,
    is_dirty: bool,
}

impl DigestCache {
    /// Loads the digests that the user's earlier commands cached.
    pub fn of_user(system: &System) -> Self {
        let file = storage::tools(system).ok().map(|tools| tools.join("stamps"));
        let saved = file.as_deref().and_then(files::read_text).unwrap_or_default();
        let by_identity = serde_json::from_str(&saved).unwrap_or_default();
        Self { file, known: Mutex::new(Known { by_identity, is_dirty: false }) }
    }

    /// Returns an empty cache that is never saved, for checks in which a stale digest could lose a
    /// file.
    pub(crate) fn empty() -> Self {
        Self { file: None, known: Mutex::default() }
    }

    pub(crate) fn digest(&self, path: &Path) -> io::Result<Digest> {
        let Some((identity, stamp)) = stamp_of(&path.metadata()?) else {
            return Digest::of_file(path);
        };
        if let Some((_, digest)) =
            self.known().by_identity.get(&identity).filter(|(cached, _)| *cached == stamp)
        {
            return Ok(*digest);
        }
        let digest = Digest::of_file(path)?;
        self.insert(identity, stamp, digest);
        Ok(digest)
    }

    /// Caches the digest of a file that this process has just written, moved or linked.
    pub(crate) fn remember(&self, path: &Path, digest: Digest) {
        if let Some((identity, stamp)) = path.metadata().ok().as_ref().and_then(stamp_of) {
            self.insert(identity, stamp, digest);
        }
    }

    fn insert(&self, identity: String, stamp: String, digest: Digest) {
        let mut known = self.known();
        if known.by_identity.len() >= MAX_ENTRIES {
            known.by_identity.clear();
        }
        known.by_identity.insert(identity, (stamp, digest));
        known.is_dirty = true;
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for DigestCache {
    fn drop(&mut self) {
        let known = self.known();
        if known.is_dirty
            && let Some(file) = &self.file
            && let Ok(json) = serde_json::to_vec(&known.by_identity)
        {
            _ = disk::create_folder(file.parent().unwrap_or(file))
                .and_then(|()| disk::write(file, &json));
        }
    }
}

/// Returns a file's identity (device and inode) and its stamp (size and times), or `None` if the
/// file is too small to cache.
#[cfg(unix)]
fn stamp_of(file: &Metadata) -> Option<(String, String)> {
    use std::os::unix::fs::MetadataExt;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    (file.len() >= MIN_CACHED_SIZE)
        .then(|| (format!("{} {}", file.dev(), file.ino()), format!("{} {times:?}", file.len())))
}

/// Windows offers neither an inode nor a time that a copy cannot preserve, so the size and the
/// creation time serve as the file's identity.
#[cfg(not(unix))]
fn stamp_of(file: &Metadata) -> Option<(String, String)> {
    let identity = format!("{} {:?}", file.len(), file.created().ok()?);
    (file.len() >= MIN_CACHED_SIZE).then_some((identity, format!("{:?}", file.modified().ok()?)))
}
