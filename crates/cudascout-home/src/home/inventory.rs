//! What cudascout put in a home. People copy files of their own into `$CUDA_HOME`, and those stay.
//!
//! The file is entries of `root PATH`, `link PATH` or `text PATH`, each ended by a null byte.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Result, files};
use cudascout_store::disk;

use super::plan::{Item, Plan};

pub const FILE: &str = "cudascout-inventory";

#[derive(Clone, Copy, PartialEq)]
enum Made {
    Link,
    Text,
}

#[derive(Default, PartialEq)]
pub struct Inventory {
    /// The folders without which the home is of no use.
    pub roots: Vec<PathBuf>,
    /// By path in the home.
    made: BTreeMap<String, Made>,
}

impl Inventory {
    pub fn of(plan: &Plan) -> Self {
        let made = |item: &Item| if let Item::Link(_) = item { Made::Link } else { Made::Text };
        let made = plan.items.iter().map(|(path, item)| (path.clone(), made(item))).collect();
        Self { roots: plan.roots.clone(), made }
    }

    /// A home that release 0.1.0 made has none.
    pub fn read(home: &Path) -> Option<Self> {
        let mut inventory = Self::default();
        for entry in files::read_text(&home.join(FILE))?.split('\0') {
            match entry.split_once(' ') {
                Some(("root", path)) => inventory.roots.push(path.into()),
                Some(("link", path)) => _ = inventory.made.insert(path.to_owned(), Made::Link),
                Some(("text", path)) => _ = inventory.made.insert(path.to_owned(), Made::Text),
                _ => {}
            }
        }
        Some(inventory)
    }

    /// For a home without one: its links that lead nowhere, or all of them, and the text beside them.
    pub fn guess(home: &Path, takes_live_links: bool) -> Self {
        let made = disk::walk(home).into_iter().filter_map(|(path, file)| {
            let name = path.strip_prefix(home).ok()?.to_str()?.replace('\\', "/");
            let is_text = name.starts_with("lib64/pkgconfig/")
                || ["version.txt", "version.json"].contains(&&*name);
            match file.is_symlink() {
                true => (takes_live_links || !path.exists()).then_some((name, Made::Link)),
                false => is_text.then_some((name, Made::Text)),
            }
        });
        Self { roots: Vec::new(), made: made.collect() }
    }

    pub fn write(&self, home: &Path) -> Result<()> {
        let roots =
            self.roots.iter().flat_map(|root| root.to_str()).map(|root| format!("root {root}\0"));
        let made = self.made.iter().map(|(path, made)| match made {
            Made::Link => format!("link {path}\0"),
            Made::Text => format!("text {path}\0"),
        });
        disk::write(&home.join(FILE), String::from_iter(roots.chain(made)).as_bytes())
    }

    /// Takes in what another lists, where this does not.
    pub fn add(&mut self, other: &Self) {
        other
            .made
            .iter()
            .for_each(|(path, made)| _ = self.made.entry(path.clone()).or_insert(*made));
    }

    /// Takes a path off the list.
    pub fn forget(&mut self, path: &str) {
        self.made.remove(path);
    }

    /// The paths at which there is still what cudascout put there.
    pub fn present<'a>(&'a self, home: &'a Path) -> impl Iterator<Item = &'a str> {
        self.made.keys().map(String::as_str).filter(|path| self.owns(home, path))
    }

    /// A link that was replaced by a file is the user's now. On Windows, links are files anyway.
    pub fn owns(&self, home: &Path, path: &str) -> bool {
        // Never reach through a link: what is behind it is an installation's.
        let mut folders = path.match_indices('/').map(|(end, _)| files::join(home, &path[..end]));
        let is_as_made = |made: &Made| {
            files::join(home, path).symlink_metadata().is_ok_and(|entry| match made {
                Made::Link => entry.is_symlink() || cfg!(windows),
                Made::Text => entry.is_file(),
            })
        };
        self.made.get(path).is_some_and(is_as_made) && !folders.any(|folder| folder.is_symlink())
    }
}
