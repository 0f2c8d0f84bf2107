//! A fast path that reuses a generated `CUDA_HOME` (a home) without working out its contents again,
//! which takes a look-up of every known CUDA file.
//!
//! After a home is brought up to date, a digest is saved of the folders that the search read, of
//! the home, and of the files that the home links to or copies. While that digest still matches,
//! the same request reuses the home as it is.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cudascout_base::{Version, files, storage};
use cudascout_engine::{Setting, Toolkit};
use cudascout_store::{Digest, disk};

use super::{REQUESTS, copies};

/// The folder, beside the generated `CUDA_HOME` folders, that has a digest for each search. The
/// digest shows whether any folder that the search read has changed since.
const FOLDER: &str = "recent";

/// How long the searched folders and headers must have been unchanged before their digest is saved
/// for reuse. Until then, an installer may still be writing, or a second change may fall within the
/// same clock tick.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);

pub struct Shortcut {
    file: PathBuf,
    folders: Digest,
    is_settled: bool,
}

impl Shortcut {
    /// Takes a digest of the searched folders. Call this before planning, so that a change made
    /// during planning is noticed by the next run.
    pub fn new(homes: &Path, toolkit: &Toolkit, request: &str) -> Self {
        let mut folders = Digest::default()
            .text(env!("CARGO_PKG_VERSION"))
            .text(toolkit.anchor().root())
            .text(toolkit.options().value(Setting::Need, toolkit.system()));
        let mut are_settled = true;
        for path in toolkit.searched_folders() {
            let Ok(folder) = path.metadata() else { continue };
            are_settled &= is_settled(&folder);
            folders = folders.text(path).size_and_mtime(&folder);
        }
        Self { file: homes.join(FOLDER).join(request), folders, is_settled: are_settled }
    }

    /// Returns the home's folder name and CUDA release, if nothing has changed since
    /// [`Self::save`].
    pub fn lookup(&self, homes: &Path) -> Option<(String, Option<Version>)> {
        let text = files::read_text(&self.file)?;
        let [name, release, state] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
        (self.state(&homes.join(name))? == state).then(|| (name.to_owned(), release.parse().ok()))
    }

    /// Saves the current digest, unless something changed too recently to be trusted.
    pub fn save(&self, home: &Path, release: Option<Version>) {
        let release = release.map(|release| release.to_string()).unwrap_or_default();
        if self.is_settled
            && let Some(folder) = self.file.parent()
            && let Some(state) = self.state(home)
        {
            let text = format!("{} {release} {state}", files::name_of(home));
            _ = disk::create_folder(folder).and_then(|()| disk::write(&self.file, text.as_bytes()));
        }
    }

    /// Returns a digest of the searched folders, the home and the originals of its headers. Returns
    /// `None` if an original is gone, or is so new that it may have changed since it was copied.
    fn state(&self, home: &Path) -> Option<String> {
        let mut digest = add_tree(self.folders.clone(), home);
        for original in copies::originals_of(home) {
            let headers = copies::files_at(&original);
            if headers.is_empty() || !headers.iter().all(|(_, file)| is_settled(file)) {
                return None;
            }
            digest = headers
                .iter()
                .fold(digest, |digest, (path, file)| digest.text(path).size_and_mtime(file));
        }
        Some(digest.hex())
    }
}

fn is_settled(entry: &fs::Metadata) -> bool {
    entry
        .modified()
        .ok()
        .and_then(|time| time.elapsed().ok())
        .is_some_and(|age| age > TIME_TO_SETTLE)
}

/// Removes the saved digests of all the requests that selected `home`.
pub fn forget(home: &Path) {
    for request in files::names(&home.join(REQUESTS), |_| true).unwrap_or_default() {
        _ = disk::remove(&home.with_file_name(FOLDER).join(request));
    }
}

/// Adds the names and metadata of the entries below `folder` to the digest.
fn add_tree(digest: Digest, folder: &Path) -> Digest {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let planned = entries.filter(|entry| {
        ![REQUESTS, storage::HOME_RECORD].iter().any(|name| entry.file_name() == *name)
    });
    let mut planned: Vec<_> =
        planned.map(|entry| (entry.file_name(), entry.file_type().ok())).collect();
    planned.sort_by_key(|(name, _)| name.clone());
    planned.into_iter().fold(digest, |digest, (name, kind)| {
        let (path, digest) = (folder.join(&name), digest.text(name));
        let is_folder = kind.is_some_and(|kind| kind.is_dir());
        if is_folder && path.ends_with("include") {
            // An edited header is kept, so only a header that is added or deleted matters.
            add_folder_times(digest, &path)
        } else if is_folder && !path.ends_with(super::plan::IMPLICIT) {
            add_tree(digest, &path)
        } else {
            // The links in `implicit` lead to entries that are in the digest already.
            path.metadata().iter().fold(digest, Digest::size_and_mtime)
        }
    })
}

/// Adds the metadata of `folder` and its subfolders to the digest. A folder's modification time
/// changes whenever an entry is added or removed.
fn add_folder_times(digest: Digest, folder: &Path) -> Digest {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let subfolders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    subfolders
        .fold(folder.metadata().iter().fold(digest, Digest::size_and_mtime), |digest, entry| {
            add_folder_times(digest, &entry.path())
        })
}
