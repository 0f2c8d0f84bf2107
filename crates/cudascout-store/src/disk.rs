//! Writing so that a reader, or the next run after a `kill -9`, sees all of a thing or none.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use cudascout_base::prelude::*;
use cudascout_base::{Result, files};

use crate::links;

/// How the names of unfinished files start.
pub const PARTIAL: &str = ".partial-";

/// Makes a folder, and those above it.
pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).cannot("create", folder)
}

/// Waits for the sole right to change something. The system frees it if the process dies.
pub fn lock(path: &Path) -> Result<File> {
    create_folder(path.parent().unwrap_or(path))?;
    let file = open_lock(path).cannot("create", path)?;
    file.lock().cannot("lock", path)?;
    Ok(file)
}

/// For reading too, since opening a FIFO only to write would block.
fn open_lock(path: &Path) -> io::Result<File> {
    File::options().create(true).read(true).append(true).open(path)
}

/// A file or folder under construction, which is removed unless it is published.
pub struct Partial(PathBuf);

impl Partial {
    /// An unused name in `folder`.
    pub fn within(folder: &Path) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        // Containers that share a folder may have the same process number, but not the same time.
        let nanos = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (process, count) = (std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Self(folder.join(format!("{PARTIAL}{process}-{count}-{nanos:x}")))
    }

    /// Where to build it.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Gives it its real name, in one step.
    pub fn publish(self, path: &Path) -> Result<()> {
        fs::rename(&self.0, path).cannot("write", path)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        _ = remove(&self.0);
    }
}

/// Replaces a file in one step.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let partial = Partial::within(path.parent().unwrap_or(path));
    fs::write(partial.path(), contents).cannot("write", path)?;
    partial.publish(path)
}

/// Makes `path` a link to `target`, in one step, unless it is that already.
pub fn link(target: &Path, path: &Path) -> Result<()> {
    if links::leads_to(path, target) {
        return Ok(());
    }
    let partial = Partial::within(path.parent().unwrap_or(path));
    links::make(target, partial.path()).cannot("link", path)?;
    partial.publish(path)
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|entry| entry.is_dir());
    match if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if !files::is_absence(&error) => Err(error).cannot("remove", path),
        _ => Ok(()),
    }
}

/// Removes a folder, which vanishes in one step.
pub fn retire(folder: &Path) -> Result<()> {
    let doomed = Partial::within(folder.parent().unwrap_or(folder));
    fs::rename(folder, doomed.path()).cannot("remove", folder)?;
    remove(doomed.path())
}

/// Removes what killed runs left in `folder`. The caller holds the lock on it.
pub fn sweep(folder: &Path) {
    for name in files::names(folder, |name| name.starts_with(PARTIAL)).unwrap_or_default() {
        _ = remove(&folder.join(name));
    }
}

/// A folder to work in, within one that others may be working in too.
pub struct Staging {
    // Windows cannot remove the folder until this is closed, so it is dropped first.
    _in_use: File,
    folder: Partial,
}

impl Staging {
    /// It first removes those that killed runs left, which nobody holds the lock of.
    pub fn within(parent: &Path) -> Result<Self> {
        const IN_USE: &str = ".in-use";
        create_folder(parent)?;
        // Between making a folder and locking it, a run would look killed.
        let turn = File::open(parent).ok().filter(|parent| parent.lock().is_ok());
        for name in files::names(parent, |name| name.starts_with(PARTIAL)).unwrap_or_default() {
            let other = parent.join(name);
            let is_ours_to_judge = turn.is_some() || other.join(IN_USE).exists();
            if is_ours_to_judge
                && open_lock(&other.join(IN_USE)).is_ok_and(|file| file.try_lock().is_ok())
            {
                _ = remove(&other);
            }
        }
        let folder = Partial::within(parent);
        create_folder(folder.path())?;
        let in_use = open_lock(&folder.path().join(IN_USE)).cannot("write in", parent)?;
        // Where there are no locks, nobody can take this one either.
        _ = in_use.try_lock();
        Ok(Self { _in_use: in_use, folder })
    }

    /// Where to work.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// The bytes in the files at or below a path.
pub fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| size(&entry.path()))
            .sum(),
        entry => entry.map_or(0, |file| file.len()),
    }
}
