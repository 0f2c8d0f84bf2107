//! Reading files in `/proc` and `/sys`, where a missing file is treated as empty.

use std::path::Path;

use cudascout_base::files;

/// Returns the file's contents, or an empty string if it cannot be read.
pub fn read_or_empty(path: &Path) -> String {
    files::read_text(path).unwrap_or_default()
}

/// Returns the number that follows `name` at the start of a line, such as 2000 for `MemTotal:` in
/// `MemTotal: 2000 kB`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}
