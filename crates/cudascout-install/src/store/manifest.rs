//! The list of the files in one package.

use std::collections::BTreeMap;

use cudascout_action::Digest;
use serde::{Deserialize, Serialize};

/// The files and dependencies of one downloaded wheel or conda package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The names of the packages that this one may depend on.
    pub depends: Vec<String>,
    /// The package's files and symlinks, by their `/`-separated path below the folder that it is
    /// installed in.
    pub files: BTreeMap<String, Content>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    /// A symlink with this target.
    Link(String),
    File(StoredFile),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredFile {
    pub digest: Digest,
    pub size: u64,
    pub is_executable: bool,
    /// Whether the file is text. People edit text files, so each toolkit gets its own copy.
    pub is_text: bool,
    /// The string in the file that conda replaces with the install prefix, if there is one.
    pub placeholder: Option<String>,
}

impl Manifest {
    /// Returns the package's regular files, without its symlinks.
    pub fn stored_files(&self) -> impl Iterator<Item = &StoredFile> {
        self.files.values().filter_map(|content| match content {
            Content::File(file) => Some(file),
            Content::Link(_) => None,
        })
    }
}

impl StoredFile {
    /// Returns the file's name in the store: its digest, followed by `x` if it is executable. Hard
    /// links share their mode, so an executable and a plain file with the same bytes are stored
    /// separately.
    pub fn name(&self) -> String {
        format!("{}{}", self.digest, if self.is_executable { "x" } else { "" })
    }
}
