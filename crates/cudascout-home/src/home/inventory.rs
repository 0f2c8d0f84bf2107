//! The inventory: the list of the files and links that cudascout made in a generated `CUDA_HOME` (a
//! home). It lets an update leave alone the files that the user has edited or added.
//!
//! The file is a sequence of null-terminated records, each `root PATH` or `made DIGEST PATH`. The
//! digest is of a file's contents or of a link's target. For the `link PATH` and `text PATH`
//! records of earlier releases, see the `migration` module.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cudascout_base::{Result, files};
use cudascout_store::{Digest, disk, links};

use super::item::Item;
use super::migration::{self, UnhashedEntry};

pub const FILE: &str = "cudascout-inventory";
/// No file that cudascout writes is this large, so a larger file is the user's and need not be
/// read.
const MAX_FILE_SIZE: u64 = 256 << 20;

/// What cudascout noted about a file or link that it made in a generated `CUDA_HOME`, to tell later
/// whether the user has changed it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fingerprint {
    /// The digest of a file's contents or of a link's target.
    Digest(String),
    /// Only whether this is a link or a text file, since the earlier release that made it recorded
    /// no digest.
    Unhashed(UnhashedEntry),
}

impl Fingerprint {
    pub fn of(item: &Item) -> Self {
        Self::Digest(match item {
            Item::Link(target) => links::identity_of_link_to(target).hex(),
            Item::Copy(original) => digest_of_contents(&files::read(original).unwrap_or_default()),
            Item::Text(text) | Item::Script(text) => digest_of_contents(text.as_bytes()),
        })
    }

    fn matches(&self, path: &Path) -> bool {
        let is_file = path.symlink_metadata().is_ok_and(|entry| entry.is_file());
        let contents = || is_file.then(|| files::read_whole(path, MAX_FILE_SIZE).ok()).flatten();
        match self {
            Self::Digest(digest) => {
                links::identity_of(path).is_some_and(|link| link.hex() == *digest)
                    || contents().is_some_and(|bytes| digest_of_contents(&bytes) == *digest)
            }
            Self::Unhashed(entry) => entry.is_unchanged(path, contents),
        }
    }
}

fn digest_of_contents(bytes: &[u8]) -> String {
    Digest::default().text("contents").bytes(bytes).hex()
}

#[derive(Default, PartialEq)]
pub struct Inventory {
    /// The installation or project folders that this generated `CUDA_HOME` depends on. If any is
    /// deleted, `prune` removes it.
    pub roots: Vec<PathBuf>,
    /// The files and links that cudascout made, by their path in the generated `CUDA_HOME`. During
    /// an update, each has both its old fingerprint and its new one.
    made: BTreeMap<String, BTreeSet<Fingerprint>>,
}

impl Inventory {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots, made: BTreeMap::new() }
    }

    /// Reads the list of the files that cudascout made in the CUDA home `home`. Returns `None` if
    /// there is none, since cudascout 0.1.0 wrote no such list.
    pub fn read(home: &Path) -> Option<Self> {
        let mut inventory = Self::default();
        for entry in files::read_text(&home.join(FILE))?.split('\0') {
            match entry.split_once(' ') {
                Some(("root", path)) => inventory.roots.push(path.into()),
                Some(("made", rest)) => {
                    let (digest, path) = rest.split_once(' ').unwrap_or_default();
                    inventory.insert(path, Fingerprint::Digest(digest.to_owned()));
                }
                Some(("link", path)) => {
                    inventory.insert(path, Fingerprint::Unhashed(UnhashedEntry::Link))
                }
                Some(("text", path)) => {
                    inventory.insert(path, Fingerprint::Unhashed(UnhashedEntry::Text))
                }
                _ => {}
            }
        }
        Some(inventory)
    }

    /// Reconstructs the inventory of a `homes-v1` home that release 0.1.0 made without one.
    /// [`migration::list_entries`] has the rules, and its module names the tests.
    pub fn migrate(home: &Path, is_own_link: impl Fn(&str) -> bool) -> Self {
        let mut inventory = Self::default();
        for (name, entry) in migration::list_entries(home, is_own_link) {
            inventory.insert(&name, Fingerprint::Unhashed(entry));
        }
        inventory
    }

    pub fn write(&self, home: &Path) -> Result<()> {
        let roots =
            self.roots.iter().flat_map(|root| root.to_str()).map(|root| format!("root {root}\0"));
        let fingerprints = self.made.iter().flat_map(|(path, fingerprints)| {
            fingerprints.iter().map(move |fingerprint| (path, fingerprint))
        });
        let made = fingerprints.map(|(path, fingerprint)| match fingerprint {
            Fingerprint::Digest(digest) => format!("made {digest} {path}\0"),
            Fingerprint::Unhashed(UnhashedEntry::Link) => format!("link {path}\0"),
            Fingerprint::Unhashed(UnhashedEntry::Text) => format!("text {path}\0"),
        });
        disk::write(&home.join(FILE), String::from_iter(roots.chain(made)).as_bytes())
    }

    pub fn insert(&mut self, path: &str, fingerprint: Fingerprint) {
        self.made.entry(path.to_owned()).or_default().insert(fingerprint);
    }

    /// Adds all the entries of `other`, but not its roots.
    pub fn merge(&mut self, other: &Self) {
        for (path, fingerprints) in &other.made {
            fingerprints.iter().for_each(|fingerprint| self.insert(path, fingerprint.clone()));
        }
    }

    /// Returns the path of each entry, relative to the home.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.made.keys().map(String::as_str)
    }

    /// Returns whether the entry at `path` is still exactly what cudascout put there.
    pub fn owns(&self, home: &Path, path: &str) -> bool {
        let is_unchanged = self
            .made
            .get(path)
            .into_iter()
            .flatten()
            .any(|fingerprint| fingerprint.matches(&files::join(home, path)));
        // A file below a symlinked folder belongs to an installation, and must never be changed.
        is_unchanged && !folders_above(path).any(|folder| files::join(home, folder).is_symlink())
    }
}

/// Returns the folders that contain `path`, outermost first: `a` and `a/b` for `a/b/c`.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.match_indices('/').map(|(end, _)| &path[..end])
}
