//! Housekeeping for the cache folder: measuring it, emptying it, and removing caches in older
//! formats.
//!
//! The folder may be a symlink to a larger disk that has other files too, so only the names that
//! the cache itself creates are ever removed.

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Result, System, files, storage};
use cudascout_store::disk;

use super::stats::{self, Stats};
use crate::digest::Digest;
use crate::store::{DiskStore, SUBFOLDERS};

/// The names of the files and subfolders that older cache formats kept in the cache folder.
const OLD_CONTENTS: [&str; 4] = ["calls", "steps", "notes", stats::FILE];

/// The folder of the user's compiler cache, which `cudascout cache dir` prints. Installed toolkits
/// are stored elsewhere.
#[derive(Clone, Debug)]
pub struct CacheFolder(pub(super) PathBuf);

impl CacheFolder {
    /// Locates the user's cache folder, which need not exist yet.
    pub fn new(system: &System) -> Result<Self> {
        storage::kernels(system).map(Self)
    }

    /// Returns the folder's path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Reads a blob from the cache in `folder`. Returns `None` if it was evicted or is damaged.
    pub fn read_blob(folder: &Path, digest: Digest) -> Option<Vec<u8>> {
        let blob = DiskStore::new(folder.to_owned()).blob(digest).ok()??;
        blob.bytes().ok().map(Vec::from)
    }

    /// Returns the cache's size in bytes, including any caches in older formats.
    pub fn size(&self) -> u64 {
        self.contents().chain(self.old_contents()).map(|path| disk::size(&path)).sum()
    }

    /// Returns the statistics gathered since the cache was last cleaned, or they were last zeroed.
    pub fn stats(&self) -> Stats {
        Stats::read(&self.0)
    }

    /// Resets the statistics to zero. The cached results stay.
    pub fn zero_stats(&self) -> Result<()> {
        Stats::update(&self.0, &|stats| *stats = Stats { bytes: stats.bytes, ..Stats::default() })
    }

    /// Empties the cache, and returns the number of bytes freed. This is safe during a build, which
    /// only has to compile more.
    pub fn clean(&self) -> Result<u64> {
        let size = self.size();
        self.remove_old_formats()?;
        self.contents().try_for_each(|path| remove(&path))?;
        _ = fs::remove_dir(&self.0);
        Ok(size)
    }

    /// Removes the caches in older formats. If an old cache's folder was a symlink to another disk
    /// and the current folder does not exist yet, the symlink is renamed to become the current
    /// folder.
    pub(super) fn remove_old_formats(&self) -> Result<()> {
        self.old_contents().try_for_each(|path| remove(&path))?;
        for old in self.old_folders().filter(|old| old.is_symlink()) {
            if self.0.symlink_metadata().is_ok() || fs::rename(&old, &self.0).is_err() {
                disk::remove(&old)?;
            }
        }
        Ok(())
    }

    fn contents(&self) -> impl Iterator<Item = PathBuf> {
        let names = SUBFOLDERS.into_iter().chain([stats::FILE]);
        names.map(|name| self.0.join(name)).chain(disk::partial_files(&self.0))
    }

    fn old_folders(&self) -> impl Iterator<Item = PathBuf> {
        let all = storage::OLD_KERNELS.into_iter().map(|name| self.0.with_file_name(name));
        all.filter(|folder| folder.symlink_metadata().is_ok())
    }

    fn old_contents(&self) -> impl Iterator<Item = PathBuf> {
        let is_this_cache =
            |old: &PathBuf| files::real_or_same(old) == files::real_or_same(&self.0);
        self.old_folders().filter(move |old| !is_this_cache(old)).flat_map(|old| {
            if old.is_symlink() {
                OLD_CONTENTS.map(|name| old.join(name)).to_vec()
            } else {
                vec![old]
            }
        })
    }
}

/// Removes a file or folder. A folder is renamed first, so that a running build cannot write into
/// it while it is being deleted.
fn remove(path: &Path) -> Result<()> {
    if path.is_dir() { disk::remove_atomically(path) } else { disk::remove(path) }
}
