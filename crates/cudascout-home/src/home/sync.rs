//! Making the folder on disk match the plan.
//!
//! A new home appears whole. An old one is mended in place, one entry at a time, since builds
//! hold its real path. Each run compares all of it, so an update that was killed is finished.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cudascout_base::{Context, Result, System, files, storage, vars};
use cudascout_store::disk::{self, Partial};
use cudascout_store::links;

use super::compiler_id;
use super::inventory::{Inventory, Mark, folders_above};
use super::item::Item;
use super::plan::{Plan, is_optional};

/// Gives the user's own files that stand where the plan has others.
pub fn bring_up_to_date(home: &Path, plan: &Plan, request: &[u8]) -> Result<Vec<PathBuf>> {
    let changes = Changes::of(home, plan);
    if changes.is_empty() && home.join(storage::HOME_RECORD).exists() {
        // The home serves as it is, even if it is another user's and cannot be written.
        if Inventory::read(home).as_ref() != Some(&changes.after) {
            _ = changes.after.write(home);
        }
        return Ok(changes.users);
    }
    let homes = home.parent().unwrap_or(home);
    let _lock = match disk::take_over(homes) {
        Err(_) if changes.are_minor(home) => return Ok(changes.users),
        lock => lock?,
    };
    if home.exists() {
        return Changes::of(home, plan).apply(home, request);
    }
    let partial = Partial::within(homes);
    let users = Changes::of(partial.path(), plan).apply(partial.path(), request)?;
    partial.publish(home).map(|()| users)
}

struct Changes<'a> {
    unwanted: BTreeSet<String>,
    missing: Vec<Missing<'a>>,
    users: Vec<PathBuf>,
    before: Inventory,
    after: Inventory,
}

struct Missing<'a> {
    name: &'a str,
    item: &'a Item,
    /// Whether an earlier build may have seen something else under this name.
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
        let before = Inventory::read(home).unwrap_or_else(|| Inventory::guess(home, is_planned));
        let unwanted = before
            .paths()
            .filter(|path| !plan.items.contains_key(*path) && before.owns(home, path));
        let (unwanted, after) =
            (unwanted.map(str::to_owned).collect(), Inventory::new(plan.roots.clone()));
        let mut changes = Self { unwanted, missing: Vec::new(), users: Vec::new(), before, after };

        let is_new = !home.exists();
        for (name, item) in &plan.items {
            if is_new {
                changes.missing.push(Missing { name, item, has_changed: false });
            } else {
                let path = files::join(home, name);
                let is_same = shows(&path, item);
                let is_behind_old_link =
                    folders_above(name).any(|folder| changes.unwanted.contains(folder));
                if !is_same
                    || is_behind_old_link
                    || matches!(item, Item::Copy(_)) && path.is_symlink()
                {
                    if let Some(users) = changes.users_entry_in_the_way(home, name) {
                        changes.users.push(users);
                        continue;
                    }
                    changes.missing.push(Missing { name, item, has_changed: !is_same });
                }
            }
            changes.after.insert(name, Mark::of(item));
        }
        changes.users.dedup();
        changes
    }

    fn users_entry_in_the_way(&self, home: &Path, name: &str) -> Option<PathBuf> {
        for folder in folders_above(name) {
            let path = files::join(home, folder);
            if self.unwanted.contains(folder) {
                return None;
            } else if path.symlink_metadata().is_ok_and(|entry| !entry.is_dir()) {
                return Some(path);
            }
        }
        let path = files::join(home, name);
        let is_ours =
            |file: &Path| self.unwanted.iter().any(|gone| files::join(home, gone) == file);
        let is_users = !self.before.owns(home, name)
            && disk::walk(&path).iter().any(|(file, _)| !is_ours(file));
        is_users.then_some(path)
    }

    fn is_empty(&self) -> bool {
        self.unwanted.is_empty() && self.missing.is_empty()
    }

    /// Whether the home serves without them. One that an earlier release made may be read-only.
    fn are_minor(&self, home: &Path) -> bool {
        let is_link_for_copies = |name: &str| {
            self.missing.iter().any(|own| folders_above(own.name).any(|folder| folder == name))
        };
        home.join(storage::HOME_RECORD).exists()
            && self.unwanted.iter().all(|name| is_optional(name) || is_link_for_copies(name))
            && self.missing.iter().all(|own| !own.has_changed || is_optional(own.name))
    }

    fn apply(mut self, home: &Path, request: &[u8]) -> Result<Vec<PathBuf>> {
        // An earlier release's home has no ID, but a link to its compiler.
        let sign =
            if home.join(compiler_id::FILE).exists() { compiler_id::FILE } else { "bin/nvcc" };
        let has_new_compiler = self.missing.iter().any(|own| own.name == sign && own.has_changed);

        disk::create_folder(home)?;
        // If this run is killed, the next must know both the old entries and the new for its own.
        self.before.add(&self.after);
        self.before.write(home)?;
        for path in &self.unwanted {
            remove(home, path)?;
        }
        // The ID goes last, so that a run that is killed leaves the compiler still to be announced.
        let (id, others): (Vec<_>, Vec<_>) =
            self.missing.iter().partition(|own| own.name == compiler_id::FILE);
        others.iter().try_for_each(|missing| missing.make(home))?;
        if has_new_compiler {
            compiler_id::outdate_objects(home)?;
        }
        id.iter().try_for_each(|missing| missing.make(home))?;
        self.after.write(home)?;
        disk::write(&home.join(storage::HOME_RECORD), request).map(|()| self.users)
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
                // A header that has changed must be newer than the objects that were compiled from the old one.
                let own_time = original
                    .metadata()
                    .and_then(|file| file.modified())
                    .cannot("read", original)?;
                disk::set_time(path, if self.has_changed { SystemTime::now() } else { own_time })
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

fn shows(path: &Path, item: &Item) -> bool {
    let holds = |bytes: &[u8]| {
        files::read_start(path, bytes.len() as u64 + 1).is_ok_and(|old| old == bytes)
    };
    match item {
        Item::Link(target) => links::leads_to(path, target),
        Item::Copy(original) => files::read(original).is_ok_and(|bytes| holds(&bytes)),
        Item::Text(text) | Item::Script(text) => holds(text.as_bytes()),
    }
}

/// Makes something in the folder of homes, or else among the user's own, if that folder is read-only.
pub fn in_writable_homes<T>(system: &System, make: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let made = make(&storage::homes(system)?)
        .or_else(|error| make(&storage::spare_homes(system).ok_or(error)?));
    made.map_err(|error| {
        error.with_help(format!("set {} to a folder that can be written", vars::DIR))
    })
}
