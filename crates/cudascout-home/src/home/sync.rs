//! Making the folder on disk match the plan.
//!
//! A new home appears whole. An old one is mended in place, one entry at a time, since builds
//! hold its real path. Each run compares all of it, so an update that was killed is finished.

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Result, files, storage};
use cudascout_store::disk::{self, Partial};
use cudascout_store::links;

use super::inventory::Inventory;
use super::plan::{Item, Plan, is_optional};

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
    unwanted: Vec<String>,
    missing: Vec<(&'a str, &'a Item)>,
    users: Vec<PathBuf>,
    before: Inventory,
    after: Inventory,
}

impl<'a> Changes<'a> {
    fn of(home: &Path, plan: &'a Plan) -> Self {
        let mut after = Inventory::of(plan);
        let before = Inventory::read(home).unwrap_or_else(|| {
            let mut guess = Inventory::guess(home, false);
            guess.add(&after);
            guess
        });
        let unwanted = before.present(home).filter(|path| !plan.items.contains_key(*path));
        let unwanted: Vec<_> = unwanted.map(str::to_owned).collect();

        let (mut missing, mut users) = (Vec::new(), Vec::new());
        for (name, item) in &plan.items {
            let path = files::join(home, name);
            if is_in_place(&path, item) {
                continue;
            }
            let above = name.match_indices('/').map(|(end, _)| &name[..end]);
            let is_users_link = |folder: &&str| {
                files::join(home, folder).is_symlink() && !before.owns(home, folder)
            };
            let is_users = path.exists()
                && !before.owns(home, name)
                && !unwanted.iter().any(|gone| Path::new(name).starts_with(gone));
            match above.clone().find(is_users_link).or(is_users.then_some(name)) {
                Some(theirs) => {
                    users.push(files::join(home, theirs));
                    after.forget(name);
                }
                None => missing.push((name.as_str(), item)),
            }
        }
        users.dedup();
        Self { unwanted, missing, users, before, after }
    }

    fn is_empty(&self) -> bool {
        self.unwanted.is_empty() && self.missing.is_empty()
    }

    /// Whether the home serves without them. One that an earlier release made may be read-only.
    fn are_minor(&self, home: &Path) -> bool {
        let mut names = self
            .unwanted
            .iter()
            .map(String::as_str)
            .chain(self.missing.iter().map(|(name, _)| *name));
        home.join(storage::HOME_RECORD).exists() && names.all(is_optional)
    }

    fn apply(mut self, home: &Path, request: &[u8]) -> Result<Vec<PathBuf>> {
        disk::create_folder(home)?;
        // If this run is killed, the next must know both the old entries and the new for its own.
        self.before.add(&self.after);
        self.before.write(home)?;
        for path in &self.unwanted {
            remove(home, path)?;
        }
        for (path, item) in self.missing {
            let path = files::join(home, path);
            disk::create_folder(path.parent().unwrap_or(home))?;
            if path.symlink_metadata().is_ok_and(|old| old.is_dir()) {
                disk::remove(&path)?;
            }
            match item {
                Item::Link(target) => disk::link(target, &path)?,
                Item::Text(text) => disk::write(&path, text.as_bytes())?,
                Item::Script(text) => disk::write_script(&path, text)?,
            }
        }
        self.after.write(home)?;
        disk::write(&home.join(storage::HOME_RECORD), request).map(|()| self.users)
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

fn is_in_place(path: &Path, item: &Item) -> bool {
    match item {
        Item::Link(target) => links::leads_to(path, target),
        Item::Text(text) | Item::Script(text) => {
            files::read_start(path, text.len() as u64 + 1).is_ok_and(|old| old == text.as_bytes())
        }
    }
}
