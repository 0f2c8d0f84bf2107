//! The digests of files, remembered so that a hit need not read a compiler of 100 MB.
//!
//! A digest is reused while the file's inode, size and both times are the same. Any write sets the
//! time of change to the present. So that is proof, provided the old time was already in the past when
//! the file was read.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cudascout_base::files;
use serde::{Deserialize, Serialize};

use super::settled;
use crate::digest::Digest;
use crate::notes::Notes;

/// How old a file must be to be remembered. It also allows for a file server whose clock is behind.
const LEAST_AGE: Duration = Duration::from_secs(2);
/// A file above this size is most likely a program.
const LARGE: u64 = 1 << 20;
/// A folder such as `/tmp` sees ever new names, so its list starts again at this length.
const MOST_PER_FOLDER: usize = 20_000;

/// Gives the digests of files, and reads a file only if it may have changed.
pub struct Digests {
    notes: Notes,
    /// One note serves a folder, since the headers of a compile lie in few folders.
    folders: Mutex<HashMap<OsString, Folder>>,
    /// Held while a large file is looked at. Parallel compiles need the same programs, and one reads them.
    large_file: Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Folder {
    files: BTreeMap<String, (Stamp, Digest)>,
    #[serde(skip)]
    has_news: bool,
}

/// A file's inode, its size, and the nanoseconds of its last modification and change.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp(u64, u64, u64, u64);

impl Digests {
    pub(crate) fn new(notes: Notes) -> Self {
        Self { notes, folders: Mutex::default(), large_file: Mutex::default() }
    }

    /// The digest of the regular file at `path`.
    pub fn of(&self, path: &Path) -> io::Result<Digest> {
        self.at_time(path, SystemTime::now())
    }

    fn at_time(&self, path: &Path, now: SystemTime) -> io::Result<Digest> {
        let file = path.metadata()?;
        let _turn = (file.len() > LARGE).then(|| self.large_file.lock());
        let (stamp, name) = (Stamp::of(&file), files::name_of(path));
        let known = self.with_folder_of(path, |folder| folder.files.get(name).copied());
        if let Some((_, digest)) = known.filter(|(known, _)| *known == stamp) {
            return Ok(digest);
        }
        let digest = Digest::of_file(path)?;
        if can_remember(&file, now) && Stamp::of(&path.metadata()?) == stamp {
            self.with_folder_of(path, |folder| {
                if folder.files.len() >= MOST_PER_FOLDER {
                    folder.files.clear();
                }
                folder.files.insert(name.to_owned(), (stamp, digest));
                folder.has_news = true;
            });
        }
        Ok(digest)
    }

    /// Writes down what was learned, for later processes.
    pub(crate) fn save(&self) {
        for (path, folder) in self.folders().iter_mut() {
            if std::mem::take(&mut folder.has_news) {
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
    // Windows has no time that a copy cannot keep, so only files as large as programs go by theirs.
    let is_provable = cfg!(unix) || file.len() > LARGE;
    is_provable && settled::latest_change(file).is_some_and(|change| change + LEAST_AGE < now)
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
        Self(inode, file.len(), nanos(file.modified().ok()), nanos(settled::changed(file)))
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
        let open = || Digests::new(Notes::within(Some(folder.path())));
        let is_remembered = || open().with_folder_of(&path, |folder| !folder.files.is_empty());
        let later = SystemTime::now() + Duration::from_secs(60);
        fs::write(&path, "one").unwrap();
        for (now, expected) in [(SystemTime::now(), false), (later, true)] {
            let digests = open();
            assert_eq!(digests.at_time(&path, now).unwrap(), Digest::of("one"));
            digests.save();
            assert_eq!(is_remembered(), expected);
        }

        settled::Start::now().wait_for_clock();
        let modified = path.metadata().unwrap().modified().unwrap();
        fs::write(&path, "two").unwrap();
        fs::File::open(&path).unwrap().set_modified(modified).unwrap();
        assert_eq!(open().of(&path).unwrap(), Digest::of("two"));
    }
}
