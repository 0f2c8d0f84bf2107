//! Collects the files named by the line markers (`# 1 "a.h" 1`) of preprocessed source.
//!
//! Any line of that form counts as a marker, even inside a raw string. nvcc does the same for its
//! dependency file.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use memchr::memmem;

use super::depfile::Prerequisite;
use crate::byte_search::rest_of_line;
use crate::uncached::Uncached;

#[derive(Debug, Default)]
pub struct Markers {
    /// The headers that the preprocessor read. Their line markers have the flag 1, as in `# 1 "a.h"
    /// 1`.
    pub entered: BTreeSet<String>,
    /// Every file name in a marker. A name that comes from `#line` need not exist.
    pub named: BTreeSet<String>,
    /// What nvcc lists in a dependency file: each file that has a marker for line 1, in order. The
    /// flag 3 marks a system header.
    pub prerequisites: Vec<Prerequisite>,
}

impl Markers {
    pub fn read(source: &[u8]) -> Result<Self, Uncached> {
        let (mut markers, mut seen) = (Self::default(), HashSet::new());
        for start in memmem::find_iter(source, "\n# ").map(|newline| newline + 1) {
            let line = rest_of_line(source, start);
            let Some(quote) = memchr::memchr(b'"', line) else { continue };
            if !is_marker(line) {
                continue;
            }
            let is_first_line = line.starts_with(b"# 1 ");
            if !seen.insert((is_first_line, &line[quote..])) {
                continue;
            }
            let rest = str::from_utf8(&line[quote + 1..]).map_err(|_| Uncached::Characters)?;
            let Some((path, flags)) = rest.rsplit_once('"') else { continue };
            // Skips names that are not files: `<built-in>`, and with `-g` the current folder.
            if path.starts_with('<') || path.ends_with("//") {
                continue;
            }
            if path.contains(|c: char| c == '\\' || c.is_control()) {
                return Err(Uncached::Characters);
            }
            markers.named.insert(path.to_owned());
            if flags.starts_with(" 1") {
                markers.entered.insert(path.to_owned());
            }
            if is_first_line {
                let is_system = flags.contains('3');
                markers.prerequisites.push(Prerequisite { path: path.to_owned(), is_system });
            }
        }
        Ok(markers)
    }

    /// Returns the source followed by the headers from all the preprocessor `runs`, without
    /// duplicates, as nvcc lists them in a dependency file.
    pub fn prerequisites_of(
        source: &Path,
        runs: impl IntoIterator<Item = Self>,
    ) -> Vec<Prerequisite> {
        let source = Prerequisite { path: source.display().to_string(), is_system: false };
        let listed = [source].into_iter().chain(runs.into_iter().flat_map(|run| run.prerequisites));
        let mut seen = HashSet::new();
        listed.filter(|file| seen.insert(file.clone())).collect()
    }
}

pub fn is_marker(line: &[u8]) -> bool {
    matches!(line, [b'#', b' ', b'0'..=b'9', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_a_line_directive_is_listed_but_was_not_entered() {
        let source =
            "\n# 0 \"<built-in>\"\n# 1 \"a.h\" 1 3\n# 7 \"k.cu\" 2\n# 1 \"k.y\"\n#pragma \"x\"";
        let Markers { entered, named, prerequisites } = Markers::read(source.as_bytes()).unwrap();
        assert_eq!(Vec::from_iter(entered), ["a.h"]);
        assert_eq!(Vec::from_iter(named), ["a.h", "k.cu", "k.y"]);
        let listed = prerequisites.iter().map(|file| (&*file.path, file.is_system));
        assert_eq!(Vec::from_iter(listed), [("a.h", true), ("k.y", false)]);
    }
}
