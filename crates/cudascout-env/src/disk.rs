//! Writing so that a reader, or the next run after a `kill -9`, sees all of a thing or none.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use cudascout::internal::files;
use cudascout::{Error, Result};

use crate::links;

/// How the names of unfinished files start.
pub const PARTIAL: &str = ".partial-";

/// Names the path and the action in an I/O error.
pub trait Context<T> {
    /// `action` completes "cannot …".
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(action, path, error))
    }
}

/// Makes a folder, and those above it.
pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).cannot("create", folder)
}

/// Waits for the sole right to change something. The system frees it if the process dies.
pub fn lock(path: &Path) -> Result<File> {
    create_folder(path.parent().unwrap_or(path))?;
    let file = File::options().create(true).append(true).open(path).cannot("create", path)?;
    file.lock().cannot("lock", path)?;
    Ok(file)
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

/// The same without a lock: only what no run has touched for a day goes.
pub fn sweep_abandoned(folder: &Path) {
    const DAY: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
    for name in files::names(folder, |name| name.starts_with(PARTIAL)).unwrap_or_default() {
        let changed = folder.join(&name).metadata().and_then(|partial| partial.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > DAY)) {
            _ = remove(&folder.join(name));
        }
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
