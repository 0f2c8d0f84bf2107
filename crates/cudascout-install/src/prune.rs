//! Removing the toolkits, downloads and generated `CUDA_HOME` folders that no project or
//! environment uses any more.

use std::path::{Path, PathBuf};

use cudascout_base::{Result, System, files, storage};
use cudascout_home::AbandonedHome;
use cudascout_store::{Lock, disk};

use crate::layer::digests_in_use;
use crate::project::toolkit;
use crate::store::Store;

/// What `prune` removed, or would remove in a dry run.
#[derive(Default)]
pub struct Pruned {
    /// The removed folders: generated `CUDA_HOME` folders, projects' toolkits and unfinished
    /// installs. The folder of downloads is listed if any package was removed from it.
    pub removed: Vec<PathBuf>,
    /// The number of bytes freed.
    pub bytes: u64,
    /// The files that the user added or edited in the folders to remove. They are kept.
    pub kept: Vec<PathBuf>,
}

/// Removes the leftovers of interrupted installs, the homes whose installation or project is gone,
/// the locked toolkits that no lock file names, and the packages that no toolkit uses. It waits for
/// any running install.
pub fn prune(system: &System, is_dry_run: bool) -> Result<Pruned> {
    let (store, locked, homes) =
        (Store::new(system)?, storage::locked_toolkits(system)?, storage::homes(system)?);
    let others = [storage::toolkits(system)?, storage::compilers(system)?, storage::tools(system)?];
    let mut pruned = Pruned::default();
    // The folders are locked in the same order as by an install, to avoid deadlock.
    let folders = [&store.folder, &locked]
        .into_iter()
        .chain(&others)
        .chain([&homes])
        .filter(|folder| folder.exists());
    let folders = Vec::from_iter(folders);
    let mut locks = Vec::new();
    if !is_dry_run {
        for folder in &folders {
            locks.push(Lock::wait_for(&folder.join(disk::FOLDER_LOCK))?);
        }
    }
    let apply = |remove: &dyn Fn() -> Result<()>| if is_dry_run { Ok(()) } else { remove() };

    for leftover in folders.iter().flat_map(|folder| disk::partial_files(folder)) {
        pruned.add(&leftover, own_size(&leftover));
        apply(&|| disk::remove(&leftover))?;
    }
    let toolkits = files::names(&locked, |name| !disk::is_partial(name)).unwrap_or_default();
    for root in toolkits
        .iter()
        .map(|name| locked.join(name))
        .filter(|root| toolkit::is_unused(system, root))
    {
        match toolkit::users_files_in(&root) {
            users_files if users_files.is_empty() => {
                pruned.add(&root, own_size(&root));
                apply(&|| disk::remove_atomically(&root))?;
            }
            users_files => pruned.kept.extend(users_files),
        }
    }
    for home in AbandonedHome::all_in(&homes) {
        let users_files = home.users_files();
        pruned.add(
            &home.path,
            disk::size(&home.path) - users_files.iter().map(|file| disk::size(file)).sum::<u64>(),
        );
        pruned.kept.extend(users_files);
        apply(&|| home.remove())?;
    }

    let unused = store.unused(&digests_in_use(system, &pruned.removed)?, None);
    if !unused.is_empty() {
        pruned.add(&store.folder, unused.iter().map(|file| disk::size(file)).sum());
        apply(&|| unused.iter().try_for_each(|file| disk::remove(file)))?;
    }
    Ok(pruned)
}

impl Pruned {
    fn add(&mut self, path: &Path, bytes: u64) {
        self.removed.push(path.to_owned());
        self.bytes += bytes;
    }
}

/// Returns the size of a folder's files in bytes, not counting those that are hard links into the
/// store.
fn own_size(folder: &Path) -> u64 {
    #[cfg(unix)]
    let is_shared = |file: &std::fs::Metadata| std::os::unix::fs::MetadataExt::nlink(file) > 1;
    #[cfg(not(unix))]
    let is_shared = |_: &std::fs::Metadata| false;
    disk::walk(folder).iter().filter(|(_, file)| !is_shared(file)).map(|(_, file)| file.len()).sum()
}
