//! Finds the CUDA libraries that a file may open under a name that it builds at run time.

use std::path::Path;

use cudascout_binary::Binary;
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};

/// Returns the libraries whose file names, or functions such as `cublasCreate`, appear in a file's
/// strings. In a Rust program this is the only evidence, because its names are not stored as
/// complete C strings.
pub fn in_file(path: &Path) -> Vec<Entry> {
    let Ok(binary) = Binary::open(path) else {
        return Vec::new();
    };
    let words = [".so", "64_", "Create"].map(|part| binary.words_with(part));
    let is_mentioned = |entry: &Entry| {
        let patterns = [format!("lib{entry}.so"), format!("{entry}64_"), format!("{entry}Create")];
        words
            .iter()
            .zip(patterns)
            .any(|(words, pattern)| words.iter().any(|word| word.contains(&pattern)))
    };
    let libraries =
        catalog::entries().filter(|entry| entry.kind == Kind::Lib && entry.tie != Tie::Driver);
    libraries.filter(is_mentioned).collect()
}

/// Returns the warning for a library that a file mentions. A mention is too weak a reason to bundle
/// the library.
pub fn warning(file: &str, library: Entry) -> String {
    format!(
        "{file} mentions {library}; if it loads that library at run time, add `--with {library}`"
    )
}
