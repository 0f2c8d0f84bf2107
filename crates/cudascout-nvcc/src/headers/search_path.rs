/// Where the preprocessor looks for headers.
#[derive(Clone, Debug, Default)]
pub struct SearchPath {
    /// In order. The first `quoted_only` serve `#include "…"` alone.
    pub folders: Vec<String>,
    pub quoted_only: usize,
    /// Those that would be searched if they were there.
    pub nonexistent: Vec<String>,
}

impl SearchPath {
    /// Reads what gcc and clang print with `-v`.
    pub fn parse(printed: &str) -> Option<Self> {
        let mut search = Self::default();
        let mut is_listing = false;
        for line in printed.lines() {
            match line.strip_prefix("ignoring nonexistent directory ") {
                Some(folder) => search.nonexistent.push(folder.trim_matches('"').into()),
                None if line.starts_with("#include") => {
                    (is_listing, search.quoted_only) = (true, search.folders.len())
                }
                None if is_listing && line.starts_with(' ') => {
                    search.folders.push(line[1..].into())
                }
                None => is_listing = false,
            }
        }
        (!search.folders.is_empty()).then_some(search)
    }

    /// The folders for `#include <…>`, or for `#include "…"` after the includer's own.
    pub fn folders_for(&self, is_quoted: bool) -> &[String] {
        &self.folders[if is_quoted { 0 } else { self.quoted_only }..]
    }
}
