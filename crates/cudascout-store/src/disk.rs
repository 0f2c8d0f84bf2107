//! Writing so that a reader, or the next run after a `kill -9`, sees all of a thing or none.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use cudascout_base::{Context, Result, files};

use crate::links;
use crate::lock::{self, Lock};

/// How the names of unfinished files start.
const PARTIAL: &str = ".partial-";

/// Whether a name is one that a [`Partial`] has. A user's `.partial-download` is not.
pub fn is_partial(name: &str) -> bool {
    let numbers: Vec<_> = name.strip_prefix(PARTIAL).unwrap_or_default().split('-').collect();
    matches!(numbers[..], [process, count, nanos]
        if process.parse::<u32>().is_ok() && count.parse::<u32>().is_ok() && u128::from_str_radix(nanos, 16).is_ok())
}

/// The lock on a folder of homes or of toolkits.
pub const FOLDER_LOCK: &str = ".lock";

/// Makes a folder, and those above it.
pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).cannot("create", folder)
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

/// Sets the time at which a file was last changed, which is all that Make and Ninja go by.
pub fn set_time(path: &Path, time: SystemTime) -> Result<()> {
    // Windows sets the time only through a handle that may write.
    let file = File::options().read(true).write(cfg!(windows)).open(path);
    file.and_then(|file| file.set_modified(time)).cannot("set the time of", path)
}

/// Replaces a file of the user's in one step. A link to it stays a link, and its mode is kept.
pub fn rewrite(path: &Path, contents: &[u8]) -> Result<()> {
    let path = &files::real_or_same(path);
    let partial = Partial::within(path.parent().unwrap_or(path));
    fs::write(partial.path(), contents).cannot("write", path)?;
    if let Ok(old) = path.metadata() {
        fs::set_permissions(partial.path(), old.permissions()).cannot("write", path)?;
    }
    partial.publish(path)
}

/// Replaces a file in one step with one that anyone may run.
pub fn write_script(path: &Path, script: &str) -> Result<()> {
    let partial = Partial::within(path.parent().unwrap_or(path));
    fs::write(partial.path(), script).cannot("write", path)?;
    #[cfg(unix)]
    fs::set_permissions(partial.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .cannot("write", path)?;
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

/// What killed runs left in `folder`. The caller holds the lock on it.
pub fn leftovers(folder: &Path) -> Vec<PathBuf> {
    files::names(folder, is_partial)
        .unwrap_or_default()
        .iter()
        .map(|name| folder.join(name))
        .collect()
}

/// Takes the sole right to change what is in `folder`, and removes what killed runs left there.
pub fn take_over(folder: &Path) -> Result<Lock> {
    let lock = Lock::wait_for(&folder.join(FOLDER_LOCK))?;
    leftovers(folder).iter().for_each(|leftover| _ = remove(leftover));
    Ok(lock)
}

/// A folder to work in, within one that others may be working in too.
pub struct Staging {
    // Windows cannot remove the folder until this is closed, so it is dropped first.
    _in_use: File,
    folder: Partial,
}

impl Staging {
    /// It first removes those that the user's killed runs left, which nobody holds the lock of.
    pub fn within(parent: &Path) -> Result<Self> {
        const IN_USE: &str = ".in-use";
        create_folder(parent)?;
        for other in leftovers(parent) {
            // The file is empty until it is locked, so a run that is just starting is spared.
            let is_ours = |mark: fs::Metadata| mark.len() > 0 && files::is_users_own(&mark);
            let mark = other.join(IN_USE);
            if mark.symlink_metadata().is_ok_and(is_ours)
                && files::open(&mark).is_ok_and(|mark| mark.try_lock().is_ok())
            {
                _ = remove(&other);
            }
        }

        let folder = Partial::within(parent);
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(folder.path()).cannot("write in", parent)?;
        let in_use = lock::open(&folder.path().join(IN_USE)).cannot("write in", parent)?;
        // Where there are no locks, nobody can take this one either.
        _ = in_use.try_lock();
        in_use.set_len(1).cannot("write in", parent)?;
        Ok(Self { _in_use: in_use, folder })
    }

    /// Where to work.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// The files and links at or below a path, each with what it says of itself.
pub fn walk(path: &Path) -> Vec<(PathBuf, fs::Metadata)> {
    match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.flat_map(|entry| walk(&entry.path())).collect()
        }
        entry => entry.into_iter().map(|file| (path.to_owned(), file)).collect(),
    }
}

/// The bytes in the files at or below a path.
pub fn size(path: &Path) -> u64 {
    walk(path).iter().map(|(_, file)| file.len()).sum()
}
