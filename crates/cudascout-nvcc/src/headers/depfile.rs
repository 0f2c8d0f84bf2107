//! Reads and writes the dependency file of `nvcc -MD`.

use std::collections::HashSet;
use std::path::PathBuf;

use cudascout_action::{Blob, Roots};

use crate::call::Depfile;

/// A file that a dependency file lists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prerequisite {
    pub path: String,
    /// Whether it is a system header, which `-MMD` leaves out.
    pub is_system: bool,
}

/// Serialises the list for the cache, one file per line. Paths are stored relative to `roots`, so
/// that they stay valid when those folders move.
pub fn pack(prerequisites: &[Prerequisite], roots: &Roots) -> Blob {
    let line =
        |file: &Prerequisite| format!("{} {}\n", file.is_system, roots.to_stored_path(&file.path));
    Blob::new(String::from_iter(prerequisites.iter().map(line)))
}

/// Reads a list that [`pack`] stored, and resolves its paths against the current `roots`.
pub fn unpack(packed: &Blob, roots: &Roots) -> Option<Vec<Prerequisite>> {
    let read = |line: &str| {
        let (is_system, path) = line.split_once(' ')?;
        Some(Prerequisite {
            path: roots.resolve_stored_path(path)?,
            is_system: is_system.parse().ok()?,
        })
    };
    str::from_utf8(&packed.bytes().ok()?).ok()?.lines().map(read).collect()
}

/// Returns the contents of the dependency file, formatted as nvcc does. The first prerequisite is
/// the source.
pub fn render(depfile: &Depfile, prerequisites: &[Prerequisite]) -> String {
    let listed =
        prerequisites.iter().filter(|file| depfile.lists_system_headers || !file.is_system);
    let mut seen = HashSet::new();
    let listed = listed.filter(|file| seen.insert(&file.path));
    let names: Vec<_> = listed.map(|file| file.path.replace(' ', "\\ ")).collect();
    let headers = names.iter().skip(1).filter(|_| depfile.has_empty_rules);
    let empty_rules: String = headers.map(|name| format!("\n{name}:\n")).collect();
    format!("{} : {}\n{empty_rules}", depfile.target, names.join(" \\\n    "))
}

/// Returns the files that a Make rule lists after its target. nvcc escapes only spaces, so any
/// other backslash, as in a Windows path, is literal.
pub fn prerequisites(make_rule: &str) -> Vec<PathBuf> {
    let list = make_rule
        .split_once(" : ")
        .or_else(|| make_rule.split_once(": "))
        .map_or("", |(_, list)| list);
    let list =
        list.replace('\0', "").replace("\\\r\n", " ").replace("\\\n", " ").replace("\\ ", "\0");
    list.split_ascii_whitespace().map(|path| path.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_continuations_and_drive_letters_are_read() {
        let make_rule =
            "C:/out/k.o : k.cu \\\r\n    C:\\my\\ files\\a#.h \\\n    /usr/include/é.h\n";
        assert_eq!(
            prerequisites(make_rule),
            ["k.cu", "C:\\my files\\a#.h", "/usr/include/é.h"].map(PathBuf::from)
        );
    }
}
