/// The include path: the folders in which the preprocessor looks for headers.
#[derive(Clone, Debug, Default)]
pub struct SearchPath {
    /// The folders, in search order.
    pub folders: Vec<String>,
    /// How many folders at the start of `folders` are searched only for `#include "…"`.
    pub quoted_only: usize,
    /// The folders that would be searched if they existed.
    pub nonexistent: Vec<String>,
}

impl SearchPath {
    /// Parses the include path that gcc and clang print with `-v`.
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

    /// Returns the folders searched for `#include <…>`, or those searched for `#include "…"` after
    /// the including file's folder.
    pub fn folders_for(&self, is_quoted: bool) -> &[String] {
        &self.folders[if is_quoted { 0 } else { self.quoted_only }..]
    }
}
