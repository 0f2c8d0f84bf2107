//! The list of entries that a home should contain.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Version, files};

use super::item::Item;
use super::{compiler_id, copies};

/// The subfolder of `include` and of `lib64` that has links to the same entries.
/// [`super::Home::implicit_mirror`] explains why.
pub const IMPLICIT: &str = "implicit";

/// Returns whether builds still work if the entry at this path in a home is missing or out of date.
pub fn is_optional(name: &str) -> bool {
    let folder = name.split('/').nth(1);
    name.starts_with("bin/ptxas")
        || [copies::ORIGINALS, compiler_id::FILE].contains(&name)
        || folder.is_some_and(|folder| [IMPLICIT, "stubs", "pkgconfig"].contains(&folder))
}

/// Returns whether an entry of `include` or `lib64` has a link in the [`IMPLICIT`] subfolder.
pub fn is_mirrored_in_implicit(name: &str) -> bool {
    ![IMPLICIT, "stubs", "pkgconfig", "cmake"].contains(&name)
}

/// The desired contents of a home.
#[derive(Default)]
pub struct Plan {
    /// The entries, by their `/`-separated path in the home.
    pub items: BTreeMap<String, Item>,
    /// The CUDA release that the home's version and pkg-config files state.
    pub release: Option<Version>,
    /// The folders that the home depends on. If any is deleted, `prune` removes the home.
    pub roots: Vec<PathBuf>,
    /// Why no driver stub could be made. The rest of the home works without one.
    pub stub_failure: Option<Error>,
}

impl Plan {
    /// Adds an item at `path`. If the plan already has an item there, the first one wins.
    pub fn add(&mut self, path: impl Into<String>, item: Item) {
        self.items.entry(path.into()).or_insert(item);
    }

    /// Adds a link to `target` in `folder`, with the same file name as `target`.
    pub fn link_into(&mut self, folder: &str, target: &Path) {
        self.add(format!("{folder}/{}", files::name_of(target)), Item::Link(target.to_owned()));
    }
}
