//! Atomic writes. A reader, or the next run after a `kill -9`, sees either a complete file or
//! folder, or none.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use cudascout_base::{Context, Result, files};

use crate::links;
use crate::lock::{self, Lock};

/// The prefix of the temporary name that a file or folder has while it is being written.
const PARTIAL: &str = ".partial-";

/// Returns whether `name` has the form of a [`Partial`]'s temporary name,
/// `.partial-PID-COUNT-TIME`. A user's own `.partial-download` does not.
pub fn is_partial(name: &str) -> bool {
    let numbers: Vec<_> = name.strip_prefix(PARTIAL).unwrap_or_default().split('-').collect();
    matches!(numbers[..], [process, count, nanos]
        if process.parse::<u32>().is_ok()
            && count.parse::<u32>().is_ok()
            && u128::from_str_radix(nanos, 16).is_ok())
}

/// The name of the file that a process locks before it changes a folder of installed toolkits or of
/// generated `CUDA_HOME` folders.
pub const FOLDER_LOCK: &str = ".lock";

/// Creates a folder and any missing parents.
pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).cannot("create", folder)
}

/// The temporary path of a file or folder that is being written. Whatever is at the path is removed
/// on drop, unless [`Self::publish`] has moved it.
pub struct Partial(PathBuf);

impl Partial {
    /// Picks an unused path in `folder`. Nothing is created there yet.
    pub fn new_in(folder: &Path) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        // The name includes the time, because containers that share a folder may have the same
        // process ID.
        let nanos = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (process, count) = (std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Self(folder.join(format!("{PARTIAL}{process}-{count}-{nanos:x}")))
    }

    /// Returns the temporary path to write to.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Atomically renames the finished file or folder to `path`.
    pub fn publish(self, path: &Path) -> Result<()> {
        fs::rename(&self.0, path).cannot("write", path)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        _ = remove(&self.0);
    }
}

/// Creates or replaces a file atomically.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let partial = Partial::new_in(path.parent().unwrap_or(path));
    fs::write(partial.path(), contents).cannot("write", path)?;
    partial.publish(path)
}

/// Sets a file's modification time, which is all that Make and Ninja look at.
pub fn set_modified(path: &Path, time: SystemTime) -> Result<()> {
    // On Windows, setting the time needs a handle with write access.
    let file = File::options().read(true).write(cfg!(windows)).open(path);
    file.and_then(|file| file.set_modified(time)).cannot("set the time of", path)
}

/// Atomically replaces a file that the user owns, and keeps its permissions. If `path` is a
/// symlink, the target is replaced and the symlink stays.
pub fn replace_users_file(path: &Path, contents: &[u8]) -> Result<()> {
    let path = &files::real_or_same(path);
    let partial = Partial::new_in(path.parent().unwrap_or(path));
    fs::write(partial.path(), contents).cannot("write", path)?;
    if let Ok(old) = path.metadata() {
        fs::set_permissions(partial.path(), old.permissions()).cannot("write", path)?;
    }
    partial.publish(path)
}

/// Atomically creates or replaces a script that all users may execute.
pub fn write_script(path: &Path, script: &str) -> Result<()> {
    let partial = Partial::new_in(path.parent().unwrap_or(path));
    fs::write(partial.path(), script).cannot("write", path)?;
    #[cfg(unix)]
    fs::set_permissions(partial.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .cannot("write", path)?;
    partial.publish(path)
}

/// Atomically makes `path` a link to `target`, unless it already is one.
pub fn link(target: &Path, path: &Path) -> Result<()> {
    if links::points_to(path, target) {
        return Ok(());
    }
    let partial = Partial::new_in(path.parent().unwrap_or(path));
    links::make(target, partial.path()).cannot("link", path)?;
    partial.publish(path)
}

/// Removes a file, a link or a whole folder. A missing path is not an error.
pub fn remove(path: &Path) -> Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|entry| entry.is_dir());
    match if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if !files::is_not_found(&error) => Err(error).cannot("remove", path),
        _ => Ok(()),
    }
}

/// Removes a folder atomically: it is renamed first, so that nobody sees it half deleted.
pub fn remove_atomically(folder: &Path) -> Result<()> {
    let renamed = Partial::new_in(folder.parent().unwrap_or(folder));
    fs::rename(folder, renamed.path()).cannot("remove", folder)?;
    remove(renamed.path())
}

/// Returns the unfinished [`Partial`] files and folders in `folder`. If the caller holds the
/// folder's lock, they can only be left over from killed processes.
pub fn partial_files(folder: &Path) -> Vec<PathBuf> {
    files::names(folder, is_partial)
        .unwrap_or_default()
        .iter()
        .map(|name| folder.join(name))
        .collect()
}

/// Locks `folder` against other writers, and removes the unfinished files that killed processes
/// left there.
pub fn lock_and_clean(folder: &Path) -> Result<Lock> {
    let lock = Lock::wait_for(&folder.join(FOLDER_LOCK))?;
    partial_files(folder).iter().for_each(|leftover| _ = remove(leftover));
    Ok(lock)
}

/// A private temporary folder, inside a parent that other processes may use too. It is removed on
/// drop.
pub struct Staging {
    // Windows cannot remove the folder while this lock file is open, so this field is dropped
    // first.
    _in_use: File,
    folder: Partial,
}

impl Staging {
    /// Creates a staging folder in `parent`. It first removes the staging folders that this user's
    /// killed processes left there, which it recognises by their unlocked marker files.
    pub fn new_in(parent: &Path) -> Result<Self> {
        const IN_USE: &str = ".in-use";
        create_folder(parent)?;
        for other in partial_files(parent) {
            // The marker file is empty until its owner has locked it, so the folder of a process
            // that is just starting is not removed.
            let is_own_and_started =
                |marker: fs::Metadata| marker.len() > 0 && files::is_owned_by_user(&marker);
            let marker = other.join(IN_USE);
            if marker.symlink_metadata().is_ok_and(is_own_and_started)
                && files::open(&marker).is_ok_and(|marker| marker.try_lock().is_ok())
            {
                _ = remove(&other);
            }
        }

        let folder = Partial::new_in(parent);
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(folder.path()).cannot("write in", parent)?;
        let in_use = lock::open(&folder.path().join(IN_USE)).cannot("write in", parent)?;
        // If the file system has no locks, no other process can lock the marker either, so none
        // takes this folder for abandoned.
        _ = in_use.try_lock();
        in_use.set_len(1).cannot("write in", parent)?;
        Ok(Self { _in_use: in_use, folder })
    }

    /// Returns the folder's path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Returns every file and symlink at or below `path`, with its metadata. Symlinks are not followed.
pub fn walk(path: &Path) -> Vec<(PathBuf, fs::Metadata)> {
    match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.flat_map(|entry| walk(&entry.path())).collect()
        }
        entry => entry.into_iter().map(|file| (path.to_owned(), file)).collect(),
    }
}

/// Returns the total size, in bytes, of the files at or below `path`.
pub fn size(path: &Path) -> u64 {
    walk(path).iter().map(|(_, file)| file.len()).sum()
}
