//! Making the folder on disk match the plan.
//!
//! A new home appears whole. An old one is mended in place, one entry at a time, since builds
//! hold its real path. Each run compares all of it, so an update that was killed is finished.

use std::path::Path;

use cudascout_base::{Result, distinct, files, storage};
use cudascout_store::disk::{self, Partial};
use cudascout_store::links;

use super::REQUESTS;
use super::plan::{Item, Plan};

pub fn bring_up_to_date(home: &Path, plan: &Plan, request: &[u8]) -> Result<()> {
    if differences(home, plan).is_empty() && home.join(storage::HOME_RECORD).exists() {
        return Ok(());
    }
    let homes = home.parent().unwrap_or(home);
    let _lock = disk::lock(&homes.join(".lock"))?;
    disk::sweep(homes);
    if home.exists() {
        return apply(home, plan, request);
    }
    let partial = Partial::within(homes);
    apply(partial.path(), plan, request)?;
    partial.publish(home)
}

#[derive(Default)]
struct Differences<'a> {
    unwanted: Vec<String>,
    missing: Vec<(&'a str, &'a Item)>,
}

impl Differences<'_> {
    fn is_empty(&self) -> bool {
        self.unwanted.is_empty() && self.missing.is_empty()
    }
}

fn differences<'a>(home: &Path, plan: &'a Plan) -> Differences<'a> {
    // Each folder, with each name that belongs in it.
    let mut names = vec![("", REQUESTS), ("", storage::HOME_RECORD)];
    for mut path in plan.items.keys().map(String::as_str) {
        while !path.is_empty() {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            names.push((folder, name));
            path = folder;
        }
    }

    let mut differences = Differences::default();
    for wanted in distinct(names).chunk_by(|a, b| a.0 == b.0) {
        let folder = wanted[0].0;
        // Another process may be writing the record of its request just now.
        let is_in_progress = |name: &str| folder.is_empty() && name.starts_with(disk::PARTIAL);
        let is_unwanted =
            |name: &str| wanted.binary_search(&(folder, name)).is_err() && !is_in_progress(name);
        let path = home.join(folder);
        if path.is_symlink() && !folder.is_empty() {
            // Never reach through a link: what is behind it is an installation's.
            differences.unwanted.push(folder.to_owned());
        } else if !differences.unwanted.iter().any(|gone| Path::new(folder).starts_with(gone)) {
            let names = files::names(&path, is_unwanted).unwrap_or_default();
            differences.unwanted.extend(
                names
                    .iter()
                    .map(|name| [folder, name].join("/").trim_start_matches('/').to_owned()),
            );
        }
    }
    let items = plan.items.iter().map(|(path, item)| (path.as_str(), item));
    differences.missing =
        items.filter(|(path, item)| !is_in_place(&home.join(path), item)).collect();
    differences
}

fn apply(home: &Path, plan: &Plan, request: &[u8]) -> Result<()> {
    disk::create_folder(home)?;
    for path in differences(home, plan).unwanted {
        disk::remove(&home.join(path))?;
    }
    for (path, item) in differences(home, plan).missing {
        let path = files::join(home, path);
        let folder = path.parent().unwrap_or(home);
        disk::create_folder(folder)?;
        if path.symlink_metadata().is_ok_and(|old| old.is_dir()) {
            disk::remove(&path)?;
        }
        match item {
            Item::Link(target) => disk::link(target, &path)?,
            Item::Text(text) => disk::write(&path, text.as_bytes())?,
        }
    }
    disk::write(&home.join(storage::HOME_RECORD), request)
}

fn is_in_place(path: &Path, item: &Item) -> bool {
    match item {
        Item::Link(target) => links::leads_to(path, target),
        Item::Text(text) => {
            files::read_start(path, text.len() as u64 + 1).is_ok_and(|old| old == text.as_bytes())
        }
    }
}
