//! The files that a compilation read, and whether they are still as they were.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use cudascout_base::{Memo, files};
use cudascout_store::Digest;

use super::header::{self, Mention};
use super::miss::Miss;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    pub read: Vec<Read>,
    /// The compilers that ran. They are too large to read, so they go by their size and time.
    pub programs: Vec<Read>,
    /// A file at any of these would have been included in place of one that was.
    pub absent: Vec<PathBuf>,
    /// The project's own folders among those searched.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub path: PathBuf,
    /// While this is the same, the contents need not be read again.
    pub stamp: String,
    pub contents: String,
}

impl Read {
    pub fn program(path: &Path) -> Self {
        let stamp = program_stamp(path).hex();
        Self { path: path.to_owned(), stamp, contents: String::new() }
    }
}

/// What changes when a program is replaced. It is too large to read.
pub fn program_stamp(path: &Path) -> Digest {
    path.metadata().iter().fold(Digest::default(), Digest::stamp)
}

/// The disk as one build sees it. Its files share most of their headers, which are read once.
#[derive(Default)]
pub struct Disk {
    /// By the text of a path, which is much quicker to hash than its parts.
    stamps: Memo<OsString, Option<String>>,
    scans: Memo<(PathBuf, String), Option<Arc<Scan>>>,
}

/// A file that was read.
pub struct Scan {
    pub contents: String,
    pub text: String,
    mentions: OnceLock<Vec<Option<Mention>>>,
    is_volatile: OnceLock<bool>,
}

impl Scan {
    pub fn mentions(&self) -> &[Option<Mention>] {
        self.mentions.get_or_init(|| header::mentions(&self.text))
    }

    pub fn is_volatile(&self) -> bool {
        *self.is_volatile.get_or_init(|| header::is_volatile(self.text.as_bytes()))
    }
}

impl Disk {
    /// The first of `inputs` that is no longer as it was.
    pub fn first_change(&self, inputs: &Inputs) -> Option<Miss> {
        let is_same = |file: &&Read| {
            let is_same = |stamp: String| {
                stamp == file.stamp
                    || self.scan(&file.path, stamp).is_some_and(|s| s.contents == file.contents)
            };
            self.stamp(&file.path).is_some_and(is_same)
        };
        let replaced =
            inputs.programs.iter().find(|program| Read::program(&program.path) != **program);
        let changed = replaced.or_else(|| inputs.read.iter().find(|file| !is_same(file)));
        let appeared = || inputs.absent.iter().find(|path| self.stamp(path).is_some());
        changed
            .map(|file| Miss::FileChanged(file.path.clone()))
            .or_else(|| appeared().cloned().map(Miss::FileAppeared))
    }

    /// The first part of `folder/name` that does not exist.
    pub fn first_missing(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let mut path = folder.to_owned();
        Path::new(name).iter().find_map(|part| {
            path.push(part);
            self.stamp(&path).is_none().then(|| path.clone())
        })
    }

    fn stamp(&self, path: &Path) -> Option<String> {
        self.stamps.get(path.into(), || fs::metadata(path).ok().map(|file| stamp(&file)))
    }

    pub fn scan(&self, path: &Path, stamp: String) -> Option<Arc<Scan>> {
        self.scans.get((path.to_owned(), stamp), || {
            let bytes = files::read(path).ok()?;
            Some(Arc::new(Scan {
                contents: Digest::default().bytes(&bytes).hex(),
                text: header::text_of(&bytes).into_owned(),
                mentions: OnceLock::new(),
                is_volatile: OnceLock::new(),
            }))
        })
    }
}

/// `cp -p` and archives keep a file's modification time, but cannot keep this one.
pub fn last_change(file: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let since = std::time::Duration::new(
            file.ctime().try_into().ok()?,
            file.ctime_nsec().try_into().ok()?,
        );
        std::time::UNIX_EPOCH.checked_add(since)
    }
    #[cfg(not(unix))]
    file.modified().ok()
}

pub fn stamp(file: &Metadata) -> String {
    let nanos = |time: Option<SystemTime>| {
        time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
            .unwrap_or_default()
            .as_nanos()
    };
    #[cfg(unix)]
    let identity = std::os::unix::fs::MetadataExt::ino(file);
    #[cfg(not(unix))]
    let identity = nanos(file.created().ok());
    format!(
        "{identity} {} {} {}",
        file.len(),
        nanos(file.modified().ok()),
        nanos(last_change(file))
    )
}
