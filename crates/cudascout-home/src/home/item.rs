//! What a generated `CUDA_HOME` can contain: links, copies of headers, text files and scripts.

use std::path::PathBuf;

#[derive(Clone)]
pub enum Item {
    /// A link to a file or folder of a CUDA installation or, if the path is relative, to another
    /// path in the same generated `CUDA_HOME`.
    Link(PathBuf),
    /// A copy of an installation's header.
    Copy(PathBuf),
    /// A generated text file with these contents.
    Text(String),
    /// A generated executable script with these contents.
    Script(String),
}
