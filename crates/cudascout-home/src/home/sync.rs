//! Making a generated `CUDA_HOME` (a home) on disk match the list of what it should contain (its
//! plan).
//!
//! A new home is built in a temporary folder and renamed into place. An existing home is updated in
//! place, one entry at a time, because builds record its real path. Each run compares every entry,
//! so the next run finishes an interrupted update.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cudascout_base::{Context, Result, System, files, storage, vars};
use cudascout_store::disk::{self, Partial};
use cudascout_store::links;

use super::inventory::{Fingerprint, Inventory, folders_above};
use super::item::Item;
use super::plan::{Plan, is_optional};
use super::{compiler_id, migration};

/// Creates or updates `home` to match `plan`. Returns the user's own files that were kept in place
/// of planned entries.
pub fn bring_up_to_date(home: &Path, plan: &Plan, request: &[u8]) -> Result<Vec<PathBuf>> {
    let changes = Changes::of(home, plan);
    if changes.is_empty() && home.join(storage::HOME_RECORD).exists() {
        // The home is usable as it is, so a failure to write (in another user's home) is ignored.
        if Inventory::read(home).as_ref() != Some(&changes.after) {
            _ = changes.after.write(home);
        }
        return Ok(changes.users_files);
    }
    let homes = home.parent().unwrap_or(home);
    let _lock = match disk::lock_and_clean(homes) {
        Err(_) if changes.are_minor(home) => return Ok(changes.users_files),
        lock => lock?,
    };
    if home.exists() {
        return Changes::of(home, plan).apply(home, request);
    }
    let partial = Partial::new_in(homes);
    let users_files = Changes::of(partial.path(), plan).apply(partial.path(), request)?;
    partial.publish(home).map(|()| users_files)
}

/// The differences between a generated `CUDA_HOME` on disk and what it should contain.
struct Changes<'a> {
    /// The files and links that cudascout made earlier and that are no longer wanted.
    obsolete: BTreeSet<String>,
    missing: Vec<Missing<'a>>,
    /// The user's own files that are at paths where cudascout would put a toolkit's file.
    users_files: Vec<PathBuf>,
    before: Inventory,
    after: Inventory,
}

/// A file or link that has to be created or replaced in a generated `CUDA_HOME`.
struct Missing<'a> {
    name: &'a str,
    item: &'a Item,
    /// Whether an earlier build may have seen different contents under this name.
    has_changed: bool,
}

impl<'a> Changes<'a> {
    fn of(home: &Path, plan: &'a Plan) -> Self {
        let is_planned = |name: &str| {
            let below = format!("{name}/");
            plan.items.contains_key(name)
                || plan
                    .items
                    .range(below.clone()..)
                    .next()
                    .is_some_and(|(next, _)| next.starts_with(&below) && name.contains('/'))
        };
        let before = Inventory::read(home).unwrap_or_else(|| Inventory::migrate(home, is_planned));
        let obsolete = before
            .paths()
            .filter(|path| !plan.items.contains_key(*path) && before.owns(home, path));
        let (obsolete, after) =
            (obsolete.map(str::to_owned).collect(), Inventory::new(plan.roots.clone()));
        let mut changes =
            Self { obsolete, missing: Vec::new(), users_files: Vec::new(), before, after };

        let is_new = !home.exists();
        for (name, item) in &plan.items {
            if is_new {
                changes.missing.push(Missing { name, item, has_changed: false });
            } else {
                let path = files::join(home, name);
                let is_current = matches_item(&path, item);
                let is_behind_old_link =
                    folders_above(name).any(|folder| changes.obsolete.contains(folder));
                if !is_current
                    || is_behind_old_link
                    || matches!(item, Item::Copy(_)) && path.is_symlink()
                {
                    if let Some(users_file) = changes.users_entry_in_the_way(home, name) {
                        changes.users_files.push(users_file);
                        continue;
                    }
                    changes.missing.push(Missing { name, item, has_changed: !is_current });
                }
            }
            changes.after.insert(name, Fingerprint::of(item));
        }
        changes.users_files.dedup();
        changes
    }

    /// Returns the user's file or folder that creating the entry `name` would overwrite, if any.
    fn users_entry_in_the_way(&self, home: &Path, name: &str) -> Option<PathBuf> {
        for folder in folders_above(name) {
            let path = files::join(home, folder);
            if self.obsolete.contains(folder) {
                return None;
            } else if path.symlink_metadata().is_ok_and(|entry| !entry.is_dir()) {
                return Some(path);
            }
        }
        let path = files::join(home, name);
        let is_obsolete =
            |file: &Path| self.obsolete.iter().any(|name| files::join(home, name) == file);
        let is_users = !self.before.owns(home, name)
            && disk::walk(&path).iter().any(|(file, _)| !is_obsolete(file));
        is_users.then_some(path)
    }

    fn is_empty(&self) -> bool {
        self.obsolete.is_empty() && self.missing.is_empty()
    }

    /// Returns whether the home is usable without these changes. That matters if it is read-only,
    /// as a home that an earlier release made may be.
    fn are_minor(&self, home: &Path) -> bool {
        let is_link_for_copies = |name: &str| {
            self.missing.iter().any(|entry| folders_above(entry.name).any(|folder| folder == name))
        };
        home.join(storage::HOME_RECORD).exists()
            && self.obsolete.iter().all(|name| is_optional(name) || is_link_for_copies(name))
            && self.missing.iter().all(|entry| !entry.has_changed || is_optional(entry.name))
    }

    fn apply(mut self, home: &Path, request: &[u8]) -> Result<Vec<PathBuf>> {
        let marker = migration::compiler_marker(home);
        let has_new_compiler =
            self.missing.iter().any(|entry| entry.name == marker && entry.has_changed);

        disk::create_folder(home)?;
        // If this run is killed, the next must recognise both the old entries and the new ones as
        // cudascout's.
        self.before.merge(&self.after);
        self.before.write(home)?;
        for path in &self.obsolete {
            remove(home, path)?;
        }
        // The compiler's ID is written last. If this run is killed, the next still sees a new
        // compiler, and forces the recompile.
        let (id, others): (Vec<_>, Vec<_>) =
            self.missing.iter().partition(|entry| entry.name == compiler_id::FILE);
        others.iter().try_for_each(|missing| missing.make(home))?;
        if has_new_compiler {
            compiler_id::force_recompile(home)?;
        }
        id.iter().try_for_each(|missing| missing.make(home))?;
        self.after.write(home)?;
        disk::write(&home.join(storage::HOME_RECORD), request).map(|()| self.users_files)
    }
}

impl Missing<'_> {
    fn make(&self, home: &Path) -> Result<()> {
        let path = &files::join(home, self.name);
        disk::create_folder(path.parent().unwrap_or(home))?;
        if path.symlink_metadata().is_ok_and(|old| old.is_dir()) {
            disk::remove(path)?;
        }
        match self.item {
            Item::Link(target) => disk::link(target, path),
            Item::Text(text) => disk::write(path, text.as_bytes()),
            Item::Script(text) => disk::write_script(path, text),
            Item::Copy(original) => {
                disk::write(path, &files::read(original).cannot("read", original)?)?;
                // A changed header must be newer than the objects that were compiled from its old
                // contents.
                let original_time = original
                    .metadata()
                    .and_then(|file| file.modified())
                    .cannot("read", original)?;
                disk::set_modified(
                    path,
                    if self.has_changed { SystemTime::now() } else { original_time },
                )
            }
        }
    }
}

/// Removes an entry, and the folders above it that are then empty.
pub fn remove(home: &Path, name: &str) -> Result<()> {
    let path = files::join(home, name);
    disk::remove(&path)?;
    let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != home);
    _ = folders.try_for_each(fs::remove_dir);
    Ok(())
}

/// Returns whether the file or link at `path` already matches `item`.
fn matches_item(path: &Path, item: &Item) -> bool {
    let has_contents = |bytes: &[u8]| {
        files::read_start(path, bytes.len() as u64 + 1).is_ok_and(|old| old == bytes)
    };
    match item {
        Item::Link(target) => links::points_to(path, target),
        Item::Copy(original) => files::read(original).is_ok_and(|bytes| has_contents(&bytes)),
        Item::Text(text) | Item::Script(text) => has_contents(text.as_bytes()),
    }
}

/// Calls `make` with the folder of homes. If that fails and the folder is read-only, calls it again
/// with the user's fallback folder.
pub fn in_writable_homes<T>(system: &System, make: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let made = make(&storage::homes(system)?)
        .or_else(|error| make(&storage::fallback_homes(system).ok_or(error)?));
    made.map_err(|error| {
        error.with_help(format!("set {} to a folder that can be written", vars::DIR))
    })
}
