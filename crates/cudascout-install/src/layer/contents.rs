//! The file `cudascout-contents`, which lists the files that cudascout put in one folder of
//! installed packages (a layer). Each line is a JSON pair of a path and what should be at that
//! path.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::Result;
use serde::{Deserialize, Serialize};

use crate::digest_cache::DigestCache;
use crate::sealed;

pub const FILE: &str = "cudascout-contents";

/// What cudascout installed at one path of a toolkit, kept to detect damage and the user's edits.
#[derive(Clone, Serialize, Deserialize)]
pub enum Expected {
    /// A file whose contents have this digest.
    Digest(Digest),
    /// A symlink with this target.
    Link(PathBuf),
    /// A file of which only the size is known, because an earlier release installed it. See the
    /// `migration` module.
    Size(u64),
}

impl Expected {
    /// Describes the symlink or file that is at `path` now.
    pub fn from_disk(path: &Path) -> io::Result<Self> {
        path.read_link().map(Self::Link).or_else(|_| Digest::of_file(path).map(Self::Digest))
    }

    /// Returns whether `path` is as expected. Returns `None` if only the size is known and it
    /// matches, since the contents may still differ.
    pub fn matches_file(&self, path: &Path, digest_cache: &DigestCache) -> Option<bool> {
        let file = || path.symlink_metadata().ok().filter(|entry| entry.is_file());
        match self {
            Self::Digest(digest) => Some(
                file().is_some() && digest_cache.digest(path).is_ok_and(|actual| actual == *digest),
            ),
            Self::Link(target) => Some(cudascout_store::links::points_to(path, target)),
            Self::Size(size) if file().is_some_and(|file| file.len() == *size) => {
                (*size == 0).then_some(true)
            }
            Self::Size(_) => Some(false),
        }
    }
}

pub fn write(layer: &Path, contents: &BTreeMap<String, Expected>) -> Result<()> {
    let lines = contents.iter().map(|pair| format!("{}\n", serde_json::json!(pair)));
    sealed::write(&layer.join(FILE), &String::from_iter(lines))
}

/// Reads a layer's list, or returns `None` if it has none. A line that cannot be parsed is skipped,
/// so its file counts as the user's.
pub fn read(layer: &Path) -> Option<BTreeMap<String, Expected>> {
    let (text, _) = sealed::read(&layer.join(FILE))?;
    Some(text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}
