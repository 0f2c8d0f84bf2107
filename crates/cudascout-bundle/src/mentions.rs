//! Finds the CUDA libraries that a file may open under a name that it puts together as it runs.

use std::path::Path;

use cudascout_binary::Binary;
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};

/// Returns the libraries whose file names, or functions such as `cublasCreate`, are among a file's
/// strings. That is the only sign in a Rust program, which holds no name as a whole C string.
pub fn in_file(path: &Path) -> Vec<Entry> {
    let Ok(binary) = Binary::open(path) else {
        return Vec::new();
    };
    let words = [".so", "64_", "Create"].map(|part| binary.words_with(part));
    let is_mentioned = |entry: &Entry| {
        let signs = [format!("lib{entry}.so"), format!("{entry}64_"), format!("{entry}Create")];
        words.iter().zip(signs).any(|(words, sign)| words.iter().any(|word| word.contains(&sign)))
    };
    let libraries =
        catalog::entries().filter(|entry| entry.kind == Kind::Lib && entry.tie != Tie::Driver);
    libraries.filter(is_mentioned).collect()
}

/// The warning for a mention, which is too weak a sign to ship the library on.
pub fn warning(file: &str, library: Entry) -> String {
    format!("{file} mentions {library}; if it opens that as it runs, add `--with {library}`")
}
