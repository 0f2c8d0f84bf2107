//! A cache of file digests, so that a cache hit need not hash a 100 MB compiler again.
//!
//! A digest is reused while the file's inode, size, modification time and change time (`ctime`) are
//! the same. Any write sets the change time to the present. So an equal change time proves that the
//! file is unchanged, provided that time was already in the past when the file was hashed.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cudascout_base::files;
use serde::{Deserialize, Serialize};

use super::timestamps;
use crate::digest::Digest;
use crate::notes::Notes;

/// How long a file must have been unchanged for its digest to be cached. The margin also allows for
/// a file server whose clock is behind.
const MIN_AGE: Duration = Duration::from_secs(2);
/// The size, in bytes, above which a file is most likely a program, such as cicc, and not a header.
const LARGE_FILE: u64 = 1 << 20;
/// The most digests to keep for one folder, after which they are all dropped. A folder such as
/// `/tmp` keeps getting new file names.
const MAX_FILES_PER_FOLDER: usize = 20_000;

/// Computes the digests of files, and reads a file again only if it may have changed.
pub struct Digests {
    notes: Notes,
    /// The known digests, by folder. Each folder is saved as one file, since the headers of a
    /// compile are in few folders.
    folders: Mutex<HashMap<OsString, Folder>>,
    /// Held while a large file is checked or hashed. Parallel compiles need the same programs, so
    /// one thread hashes each and the others reuse its digest.
    large_file_lock: Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Folder {
    files: BTreeMap<String, (Stamp, Digest)>,
    #[serde(skip)]
    has_unsaved_changes: bool,
}

/// A file's inode, size, modification time and change time. The times are in nanoseconds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp(u64, u64, u64, u64);

impl Digests {
    pub(crate) fn new(notes: Notes) -> Self {
        Self { notes, folders: Mutex::default(), large_file_lock: Mutex::default() }
    }

    /// Returns the digest of the regular file at `path`.
    pub fn of(&self, path: &Path) -> io::Result<Digest> {
        self.at_time(path, SystemTime::now())
    }

    fn at_time(&self, path: &Path, now: SystemTime) -> io::Result<Digest> {
        let file = path.metadata()?;
        let _guard = (file.len() > LARGE_FILE).then(|| self.large_file_lock.lock());
        let (stamp, name) = (Stamp::of(&file), files::name_of(path));
        let known = self.with_folder_of(path, |folder| folder.files.get(name).copied());
        if let Some((_, digest)) = known.filter(|(known, _)| *known == stamp) {
            return Ok(digest);
        }
        let digest = Digest::of_file(path)?;
        if can_remember(&file, now) && Stamp::of(&path.metadata()?) == stamp {
            self.with_folder_of(path, |folder| {
                if folder.files.len() >= MAX_FILES_PER_FOLDER {
                    folder.files.clear();
                }
                folder.files.insert(name.to_owned(), (stamp, digest));
                folder.has_unsaved_changes = true;
            });
        }
        Ok(digest)
    }

    /// Saves the newly computed digests to disk, for later processes.
    pub(crate) fn save(&self) {
        for (path, folder) in self.folders().iter_mut() {
            if std::mem::take(&mut folder.has_unsaved_changes) {
                self.notes.write(&subject(path.as_ref()), folder);
            }
        }
    }

    fn with_folder_of<T>(&self, file: &Path, work: impl FnOnce(&mut Folder) -> T) -> T {
        let path = file.parent().unwrap_or(file);
        let read = || self.notes.read(&subject(path)).unwrap_or_default();
        work(self.folders().entry(path.into()).or_insert_with(read))
    }

    fn folders(&self) -> MutexGuard<'_, HashMap<OsString, Folder>> {
        self.folders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn subject(folder: &Path) -> String {
    format!("digests in {:?}", files::absolute(&Path::new(".").join(folder)))
}

fn can_remember(file: &Metadata, now: SystemTime) -> bool {
    // Windows has no change time, and a copy can preserve every other timestamp. So there,
    // equal timestamps do not prove equal contents, and sources and headers are hashed each time.
    // Only a large file, such as a compiler, keeps its digest: it is slow to hash, and rarely replaced.
    let is_provable = cfg!(unix) || file.len() > LARGE_FILE;
    is_provable && timestamps::latest_change(file).is_some_and(|change| change + MIN_AGE < now)
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let nanos = |time: Option<SystemTime>| {
            let since = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            since.unwrap_or_default().as_nanos() as u64
        };
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(file);
        #[cfg(not(unix))]
        let inode = nanos(file.created().ok());
        Self(inode, file.len(), nanos(file.modified().ok()), nanos(timestamps::change_time(file)))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_an_old_file_is_remembered_and_any_write_is_seen() {
        let folder = cudascout_testkit::scratch();
        let path = folder.path().join("a.h");
        let open = || Digests::new(Notes::in_cache(Some(folder.path())));
        let is_remembered = || open().with_folder_of(&path, |folder| !folder.files.is_empty());
        let later = SystemTime::now() + Duration::from_secs(60);
        fs::write(&path, "one").unwrap();
        for (now, expected) in [(SystemTime::now(), false), (later, true)] {
            let digests = open();
            assert_eq!(digests.at_time(&path, now).unwrap(), Digest::of("one"));
            digests.save();
            assert_eq!(is_remembered(), expected);
        }

        timestamps::Start::now().wait_for_clock();
        let modified = path.metadata().unwrap().modified().unwrap();
        fs::write(&path, "two").unwrap();
        fs::File::open(&path).unwrap().set_modified(modified).unwrap();
        assert_eq!(open().of(&path).unwrap(), Digest::of("two"));
    }
}
