//! The list of files and links that a generated `CUDA_HOME` (a home) should contain.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Version, files};

use super::item::Item;
use super::{compiler_id, copies};

/// The subfolder of a generated `CUDA_HOME`'s `include` and `lib64` that has links to the same
/// files, for use in variables such as `LIBRARY_PATH`. [`super::Home::implicit_mirror`] explains
/// why.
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

/// The files and links that a generated `CUDA_HOME` should contain.
#[derive(Default)]
pub struct Plan {
    /// The files and links to make, by their `/`-separated path in the folder, such as `bin/nvcc`.
    pub items: BTreeMap<String, Item>,
    /// The CUDA release to write in the generated `version.json` and pkg-config files.
    pub release: Option<Version>,
    /// The installation or project folders that this generated `CUDA_HOME` depends on. If any is
    /// deleted, `prune` removes it.
    pub roots: Vec<PathBuf>,
    /// Why no link-time stub of `libcuda` could be made. The rest of the generated `CUDA_HOME`
    /// works without one.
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
