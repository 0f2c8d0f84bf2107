//! The cache's store on the local disk.
//!
//! `entries/KEY/DIGEST` is an entry, which describes one result, and `blobs/DIGEST` is an output
//! file. Both are named by the digest of their contents, which is verified on each read. A file's
//! modification time records when it was last used.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use cudascout_base::files;
use cudascout_store::disk;

use super::Entry;
use crate::blob::Blob;
use crate::digest::Digest;
use crate::notes::NOTES;
use crate::packing::{self, Damaged};

const ENTRIES: &str = "entries";
const BLOBS: &str = "blobs";
/// The subfolders of the cache folder. Only files in these are ever evicted.
pub const SUBFOLDERS: [&str; 3] = [ENTRIES, BLOBS, NOTES];

/// The most results to keep for one cache key. A limit is needed because each build in a new
/// temporary folder may add a result that no other build can use.
const ENTRIES_PER_KEY: usize = 16;
/// An unfinished file of this age was left by a killed build, since no write takes so long.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub struct DiskStore {
    folder: PathBuf,
    written: AtomicU64,
}

struct StoredFile {
    path: PathBuf,
    size: u64,
    used: SystemTime,
}

impl DiskStore {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, written: AtomicU64::new(0) }
    }

    /// Passes the entries of `key` to `accept`, most recently used first, until it returns `true`.
    /// The accepted entry is marked as used.
    pub fn offer_entries(
        &self,
        key: Digest,
        accept: &mut dyn FnMut(Result<Entry, Damaged>) -> bool,
    ) {
        for StoredFile { path, .. } in self.entry_files(key) {
            let digest = files::name_of(&path).parse().ok();
            let Some(read) = digest.and_then(|digest| read_checked(&path, digest).transpose())
            else {
                continue;
            };
            let entry = read.ok().and_then(|blob| Entry::decode(&blob.bytes().ok()?));
            if accept(entry.filter(|entry| entry.key == key).ok_or(Damaged)) {
                return mark_as_used(&path);
            }
        }
    }

    /// Returns the blob with this digest, or `Ok(None)` if it was never stored or has been evicted.
    pub fn blob(&self, digest: Digest) -> Result<Option<Blob>, Damaged> {
        let path = self.blob_path(digest);
        read_checked(&path, digest).inspect(|_| mark_as_used(&path))
    }

    /// Stores an entry, and the blobs that it refers to.
    pub fn put(&self, entry: &Entry, blobs: &[Blob]) {
        for blob in blobs {
            if !matches!(self.blob(blob.digest()), Ok(Some(_))) {
                let Ok(bytes) = blob.bytes() else { return };
                self.write(&self.blob_path(blob.digest()), &bytes);
            }
        }
        for old in self.entry_files(entry.key).iter().skip(ENTRIES_PER_KEY - 1) {
            _ = fs::remove_file(&old.path);
        }
        let bytes = entry.encode();
        self.write(&self.key_folder(entry.key).join(Digest::of(&bytes).to_string()), &bytes);
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the number of bytes written since this method was last called.
    pub fn take_written(&self) -> u64 {
        self.written.swap(0, Ordering::Relaxed)
    }

    /// Evicts the least recently used files until the rest fit in `max_bytes`. Returns the size of
    /// the rest.
    pub fn trim(&self, max_bytes: u64) -> u64 {
        let (mut total, mut remaining) = (0, 0);
        let subfolders = SUBFOLDERS.map(|name| files::real_or_same(&self.folder.join(name)));
        for StoredFile { path, size, used } in latest_first(&subfolders) {
            total += size;
            let should_evict = if disk::is_partial(files::name_of(&path)) {
                used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
            } else {
                total > max_bytes
            };
            if should_evict && fs::remove_file(&path).is_ok() {
                _ = path.parent().map(fs::remove_dir);
            } else {
                remaining += size;
            }
        }
        remaining
    }

    fn write(&self, path: &Path, bytes: &[u8]) {
        // Count the bytes only after the write. Otherwise another thread could run an eviction for
        // them before they are on the disk.
        self.written.fetch_add(packing::write(path, bytes), Ordering::Relaxed);
    }

    fn entry_files(&self, key: Digest) -> Vec<StoredFile> {
        latest_first(&[self.key_folder(key)])
    }

    fn key_folder(&self, key: Digest) -> PathBuf {
        packing::path_for(&self.folder.join(ENTRIES), key)
    }

    fn blob_path(&self, digest: Digest) -> PathBuf {
        packing::path_for(&self.folder.join(BLOBS), digest)
    }
}

/// Reads a file, and verifies that its contents have this digest. A damaged file is removed.
fn read_checked(path: &Path, digest: Digest) -> Result<Option<Blob>, Damaged> {
    match packing::read(path).map(|bytes| bytes.map(Blob::new)) {
        Ok(None) => Ok(None),
        Ok(Some(blob)) if blob.digest() == digest => Ok(Some(blob)),
        _ => {
            _ = fs::remove_file(path);
            Err(Damaged)
        }
    }
}

fn mark_as_used(path: &Path) {
    let file = File::options().read(true).write(true).open(path);
    _ = file.and_then(|file| file.set_modified(SystemTime::now()));
}

/// Returns the files below `folders`, most recently used first.
fn latest_first(folders: &[PathBuf]) -> Vec<StoredFile> {
    let stored = |(path, file): (PathBuf, fs::Metadata)| {
        Some(StoredFile { path, size: file.len(), used: file.modified().ok()? })
    };
    let mut all =
        Vec::from_iter(folders.iter().flat_map(|folder| disk::walk(folder)).filter_map(stored));
    all.sort_by_key(|file| Reverse(file.used));
    all
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::{files_below, scratch};

    use super::*;

    #[test]
    fn what_is_stored_is_compressed_and_no_damage_goes_unseen() {
        let (folder, blob) = (scratch(), Blob::new("code ".repeat(1000)));
        let store = DiskStore::new(folder.path().to_owned());
        let outputs = [("k.o".to_owned(), blob.digest())].into();
        let key = Digest::of("key");
        let entry = Entry { key, facts: Vec::new(), outputs, printed: None, milliseconds: 1 };
        let is_served = || {
            let read = store.blob(blob.digest()).ok().flatten();
            let mut entries = Vec::new();
            store.offer_entries(key, &mut |entry| {
                entries.extend(entry);
                true
            });
            assert!(entries.iter().all(|read| *read == entry));
            assert!(read.iter().all(|read| read.bytes().unwrap() == blob.bytes().unwrap()));
            read.is_some() && !entries.is_empty()
        };
        store.put(&entry, std::slice::from_ref(&blob));
        assert!(is_served() && store.take_written() < 1000);

        for path in files_below(folder.path()) {
            let whole = fs::read(&path).unwrap();
            for index in 0..whole.len() {
                fs::write(&path, &whole[..index]).unwrap();
                assert!(!is_served());
                let mut flipped = whole.clone();
                flipped[index] ^= 1;
                fs::write(&path, flipped).unwrap();
                // Some bits in LZ4 data have no effect, so the entry may still be served.
                // `is_served` asserts that whatever is served is correct.
                is_served();
            }
            fs::write(&path, whole).unwrap();
        }
    }
}
