//! Reading the files of `/proc` and `/sys`, where a missing one says nothing.

use std::path::Path;

use cudascout_base::files;

pub fn text(path: &Path) -> String {
    files::read_text(path).unwrap_or_default()
}

/// The number on the line that starts with `name`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
