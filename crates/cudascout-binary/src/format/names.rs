//! Finds library names among a binary's strings. They are the only sign of what it may open with
//! `dlopen`.

use std::collections::BTreeSet;
use std::ops::Range;

use cudascout_base::Os;

use super::Binary;

/// How many bytes to read on each side of a match such as `.so`, to get the whole library name. No
/// library's name is longer than this.
const MAX_NAME_LENGTH: u64 = 96;

impl Binary {
    /// Returns each string constant that is exactly the file name of a library. A message that only
    /// mentions a library is no sign that the library is opened.
    pub fn library_names(&self) -> BTreeSet<String> {
        let extension = if self.platform.os() == Os::Linux { ".so" } else { ".dll" };
        let mut names = BTreeSet::new();
        self.for_each_word(extension, |word, is_whole| names.extend(is_whole.then_some(word)));
        names
    }

    /// Returns each word in the read-only data that contains `part`. A word is a run of characters
    /// that may occur in a file name. Rust does not separate its string constants, so one word may
    /// span several of them.
    pub fn words_with(&self, part: &str) -> BTreeSet<String> {
        let mut words = BTreeSet::new();
        self.for_each_word(part, |word, _| _ = words.insert(word));
        words
    }

    /// Calls `visit` with each word that contains `part`, and whether that word is a whole C
    /// string.
    fn for_each_word(&self, part: &str, mut visit: impl FnMut(String, bool)) {
        // The mold linker keeps strings in sections of their own.
        const SECTIONS: [&str; 4] = [".rodata", ".rodata.str1.1", ".rodata.str1.8", ".rdata"];
        for constants in SECTIONS.iter().filter_map(|name| self.section(name)) {
            self.for_each_word_in(constants, part, &mut visit);
        }
    }

    fn for_each_word_in(
        &self,
        constants: Range<u64>,
        part: &str,
        mut visit: impl FnMut(String, bool),
    ) {
        self.file.for_each(constants.clone(), part.as_bytes(), |at| {
            let start = at.saturating_sub(MAX_NAME_LENGTH).max(constants.start);
            let Ok(bytes) =
                self.file.bytes(start, (at + MAX_NAME_LENGTH).min(constants.end) - start)
            else {
                return;
            };
            let (before, after) = bytes.split_at((at - start) as usize);
            let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._+-".contains(byte);
            let first = before.len() - before.iter().rev().take_while(is_in_name).count();
            let end = before.len() + after.iter().take_while(is_in_name).count();
            let is_whole = before[..first].last().is_none_or(|byte| !(b' '..=b'~').contains(byte))
                && bytes.get(end) == Some(&0);
            visit(String::from_utf8_lossy(&bytes[first..end]).into_owned(), is_whole);
        });
    }
}
