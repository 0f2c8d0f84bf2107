//! Planning a home asks for the whole catalog. That is spared while nothing has changed: not the
//! request, not a folder that the search looks in, and not the home or a file that it links to or has a copy of.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cudascout_base::{Version, files, storage};
use cudascout_engine::{Setting, Toolkit};
use cudascout_store::{Digest, disk};

use super::{REQUESTS, copies};

const FOLDER: &str = "recent";

/// A folder that changed more lately may still be filling, or change again within one clock tick.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);

pub struct Shortcut {
    file: PathBuf,
    folders: Digest,
    is_settled: bool,
}

impl Shortcut {
    /// It must be made before planning, so that a change meanwhile is seen the next time.
    pub fn new(homes: &Path, toolkit: &Toolkit, request: &str) -> Self {
        let mut folders = Digest::default()
            .text(env!("CARGO_PKG_VERSION"))
            .text(toolkit.anchor().root())
            .text(toolkit.options().value(Setting::Need, toolkit.system()));
        let mut are_settled = true;
        for path in toolkit.searched_folders() {
            let Ok(folder) = path.metadata() else { continue };
            are_settled &= is_settled(&folder);
            folders = folders.text(path).stamp(&folder);
        }
        Self { file: homes.join(FOLDER).join(request), folders, is_settled: are_settled }
    }

    /// The home's name and release, if all is as it was when they were saved.
    pub fn take(&self, homes: &Path) -> Option<(String, Option<Version>)> {
        let text = files::read_text(&self.file)?;
        let [name, release, state] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
        (self.state(&homes.join(name))? == state).then(|| (name.to_owned(), release.parse().ok()))
    }

    pub fn save(&self, home: &Path, release: Option<Version>) {
        let release = release.map(|release| release.to_string()).unwrap_or_default();
        if let Some(folder) = self.file.parent().filter(|_| self.is_settled)
            && let Some(state) = self.state(home)
        {
            let text = format!("{} {release} {state}", files::name_of(home));
            _ = disk::create_folder(folder).and_then(|()| disk::write(&self.file, text.as_bytes()));
        }
    }

    /// `None` if an original header is gone, or so new that it may have changed since it was copied.
    fn state(&self, home: &Path) -> Option<String> {
        let mut digest = add_tree(self.folders.clone(), home);
        for original in copies::originals_of(home) {
            let headers = copies::files_at(&original);
            if headers.is_empty() || !headers.iter().all(|(_, file)| is_settled(file)) {
                return None;
            }
            digest =
                headers.iter().fold(digest, |digest, (path, file)| digest.text(path).stamp(file));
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

/// Removes the shortcuts that lead to a home.
pub fn forget(home: &Path) {
    for request in files::names(&home.join(REQUESTS), |_| true).unwrap_or_default() {
        _ = disk::remove(&home.with_file_name(FOLDER).join(request));
    }
}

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
        match kind.is_some_and(|kind| kind.is_dir()) {
            // An edit to a copy stays, so only one that is added or deleted matters.
            true if path.ends_with("include") => add_folders(digest, &path),
            // Its links lead to entries that are stamped already.
            true if !path.ends_with(super::plan::IMPLICIT) => add_tree(digest, &path),
            _ => path.metadata().iter().fold(digest, Digest::stamp),
        }
    })
}

/// A folder's time changes when one of its entries comes or goes.
fn add_folders(digest: Digest, folder: &Path) -> Digest {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    below.fold(folder.metadata().iter().fold(digest, Digest::stamp), |digest, entry| {
        add_folders(digest, &entry.path())
    })
}
