//! Removing what nothing leads to any more.

use std::path::{Path, PathBuf};

use cudascout_base::{Result, System, files, storage};
use cudascout_home::AbandonedHome;
use cudascout_store::{Lock, disk};

use crate::layer::users_files_in;
use crate::locking::{self, PROJECTS};

/// What was removed, or would be.
#[derive(Default)]
pub struct Pruned {
    /// Homes, locked toolkits and unfinished installs.
    pub removed: Vec<PathBuf>,
    /// Their size.
    pub bytes: u64,
    /// The user's own files among them, which stay.
    pub kept: Vec<PathBuf>,
}

/// Removes what killed installs left, the homes whose installations or projects are gone, and the
/// locked toolkits that no lock file names any more. It waits for an install that is running.
pub fn prune(system: &System, is_dry_run: bool) -> Result<Pruned> {
    let mut pruned = Pruned::default();
    let (locked, homes) = (storage::locked_toolkits(system)?, storage::homes(system)?);
    let others = [storage::toolkits(system)?, storage::compilers(system)?, storage::tools(system)?];
    for folder in others.iter().chain([&locked, &homes]).filter(|folder| folder.exists()) {
        let _lock = Lock::wait_for(&folder.join(disk::FOLDER_LOCK))?;
        let mut remove = |path: &Path, kept: Vec<PathBuf>, remove: &dyn Fn() -> Result<()>| {
            pruned.bytes +=
                disk::size(path) - kept.iter().map(|file| disk::size(file)).sum::<u64>();
            pruned.removed.push(path.to_owned());
            pruned.kept.extend(kept);
            if is_dry_run { Ok(()) } else { remove() }
        };
        for leftover in disk::leftovers(folder) {
            remove(&leftover, Vec::new(), &|| disk::remove(&leftover))?;
        }
        if *folder == homes {
            for home in AbandonedHome::all_in(folder) {
                remove(&home.path, home.users_files(), &|| home.remove())?;
            }
        } else if *folder == locked {
            let (unused, with_users_files) = unused_toolkits(system, folder);
            unused
                .iter()
                .try_for_each(|toolkit| remove(toolkit, Vec::new(), &|| disk::retire(toolkit)))?;
            pruned.kept.extend(with_users_files);
        }
    }
    Ok(pruned)
}

/// The locked toolkits that can go, and the user's files that keep others from going.
fn unused_toolkits(system: &System, folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut unused, mut kept) = (Vec::new(), Vec::new());
    let toolkits = files::names(folder, |name| !disk::is_partial(name))
        .unwrap_or_default()
        .into_iter()
        .map(|name| folder.join(name));
    for toolkit in toolkits
        .filter(|toolkit| toolkit.join(PROJECTS).exists() && !locking::is_in_use(system, toolkit))
    {
        match users_files_in(&toolkit) {
            users if users.is_empty() => unused.push(toolkit),
            users => kept.extend(users),
        }
    }
    (unused, kept)
}
