//! The kinds of entry that a home can contain.

use std::path::PathBuf;

#[derive(Clone)]
pub enum Item {
    /// A link to a file or folder of an installation or, if the path is relative, to another entry
    /// of the home.
    Link(PathBuf),
    /// A copy of an installation's header.
    Copy(PathBuf),
    /// A generated text file with these contents.
    Text(String),
    /// A generated executable script with these contents.
    Script(String),
}
