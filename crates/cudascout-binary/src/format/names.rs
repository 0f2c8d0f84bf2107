//! The libraries that a file may open later, which only its strings tell.

use std::collections::BTreeSet;

use cudascout_base::Os;

use super::Binary;

/// No library's name is longer.
const REACH: u64 = 96;

impl Binary {
    /// Each constant string that is the file name of a library, and nothing more: a message that
    /// only mentions one is no sign that it is opened.
    pub fn library_names(&self) -> BTreeSet<String> {
        let (section, ending) = match self.platform.os() {
            Os::Linux => (".rodata", ".so"),
            _ => (".rdata", ".dll"),
        };
        let Some(constants) = self.section(section) else { return BTreeSet::new() };
        let string_around = |at: u64| {
            let start = at.saturating_sub(REACH).max(constants.start);
            let bytes = self.file.bytes(start, (at + REACH).min(constants.end) - start).ok()?;
            let (before, after) = bytes.split_at((at - start) as usize);
            let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._+-".contains(byte);
            let first = before.len() - before.iter().rev().take_while(is_in_name).count();
            let end = before.len() + after.iter().take_while(is_in_name).count();
            let is_whole = before[..first].last().is_none_or(|byte| !(b' '..=b'~').contains(byte))
                && bytes.get(end) == Some(&0);
            is_whole.then(|| String::from_utf8_lossy(&bytes[first..end]).into_owned())
        };
        let mut names = BTreeSet::new();
        self.file
            .for_each(constants.clone(), ending.as_bytes(), |at| names.extend(string_around(at)));
        names
    }
}
