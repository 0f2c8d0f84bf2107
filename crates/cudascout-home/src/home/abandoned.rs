//! Finding and removing the generated `CUDA_HOME` folders whose installation or project has been
//! deleted, for `prune`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Result, files, storage};
use cudascout_store::disk;

use super::inventory::{self, Inventory};
use super::{REQUESTS, migration, shortcut, sync};

/// cudascout's own metadata files and folders in a generated `CUDA_HOME`. The list of generated
/// files (the inventory) leaves them out.
const RECORDS: [&str; 3] = [REQUESTS, inventory::FILE, storage::HOME_RECORD];

/// A generated `CUDA_HOME` whose installation or project has been deleted, so that no search can
/// select it again.
pub struct AbandonedHome {
    /// The path of the generated `CUDA_HOME`.
    pub path: PathBuf,
    inventory: Inventory,
}

impl AbandonedHome {
    /// Returns the abandoned homes in `homes`, the folder that contains all homes.
    pub fn all_in(homes: &Path) -> Vec<Self> {
        let names = files::names(homes, |name| name.starts_with("cuda")).unwrap_or_default();
        names.iter().filter_map(|name| Self::at(homes.join(name))).collect()
    }

    /// Returns the files in the home that the user added or edited.
    pub fn users_files(&self) -> Vec<PathBuf> {
        let own_paths = HashSet::<PathBuf>::from_iter(
            self.own_entries().map(|name| files::join(&self.path, name)),
        );
        let all_files = disk::walk(&self.path).into_iter().map(|(path, _)| path);
        all_files
            .filter(|path| !path.ancestors().any(|ancestor| own_paths.contains(ancestor)))
            .collect()
    }

    /// Removes the home, except for the user's files. The caller must hold the lock on the folder
    /// of homes.
    pub fn remove(&self) -> Result<()> {
        shortcut::forget(&self.path);
        for name in self.own_entries() {
            sync::remove(&self.path, name)?;
        }
        _ = fs::remove_dir(&self.path);
        Ok(())
    }

    /// Returns the entries that cudascout made and the user has not changed. The records come last,
    /// so that an interrupted removal leaves a folder that is still recognised as a home.
    fn own_entries(&self) -> impl Iterator<Item = &str> {
        self.inventory.paths().filter(|name| self.inventory.owns(&self.path, name)).chain(RECORDS)
    }

    /// Returns the home at `path` if it is abandoned, and `None` if it is in use or is not a home.
    fn at(path: PathBuf) -> Option<Self> {
        let is_gone =
            |path: &PathBuf| path.metadata().is_err_and(|error| files::is_not_found(&error));
        if path.is_symlink() || !path.join(storage::HOME_RECORD).exists() {
            return None;
        }
        match Inventory::read(&path) {
            Some(inventory) => {
                inventory.roots.iter().any(is_gone).then_some(Self { path, inventory })
            }
            None => {
                let is_abandoned = is_gone(&migration::link_to_installation(&path)?);
                let inventory = Inventory::migrate(&path, |_| cfg!(unix));
                is_abandoned.then_some(Self { path, inventory })
            }
        }
    }
}

/// Returns the folders of the installations and projects that the homes in `homes` were made for.
pub fn owners_of_homes(homes: &Path) -> Vec<PathBuf> {
    let names = files::names(homes, |name| name.starts_with("cuda")).unwrap_or_default();
    names
        .iter()
        .filter_map(|name| Inventory::read(&homes.join(name)))
        .flat_map(|inventory| inventory.roots)
        .collect()
}
