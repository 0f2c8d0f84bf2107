//! Stores the dependency file that gcc or clang wrote, so that it can be reused for another target
//! and another folder.
//!
//! Spacing and line breaks are kept. Only the target and the paths of the call's movable folders
//! (its roots) are taken out.

use cudascout_action::{Blob, Roots};

use crate::call::Depfile;

/// Separates the paths in a stored dependency file. No path can contain it.
const SEPARATOR: &str = "\0";

/// Returns the stored form of a dependency file, or `None` if `contents` does not start with the
/// expected target.
pub fn pack(contents: &str, depfile: &Depfile, roots: &Roots) -> Option<Blob> {
    let (dropped, rest) =
        [0, leading_dots(&depfile.target).len()].into_iter().find_map(|dropped| {
            Some((dropped, contents.strip_prefix(&depfile.target[dropped..])?.strip_prefix(':')?))
        })?;
    let (roots, mut is_escaped) = (escaped(roots), false);
    let parts = rest.split_inclusive(|character| {
        let was_escaped = std::mem::replace(&mut is_escaped, character == '\\');
        character == '\n' || character == ' ' && !was_escaped
    });
    let stored =
        [dropped.to_string()].into_iter().chain(parts.map(|part| roots.to_stored_path(part)));
    Some(Blob::new(Vec::from_iter(stored).join(SEPARATOR)))
}

/// Rebuilds a stored dependency file for this call's target and folders.
pub fn unpack(packed: &Blob, depfile: &Depfile, roots: &Roots) -> Option<String> {
    let (bytes, roots) = (packed.bytes().ok()?, escaped(roots));
    let mut parts = str::from_utf8(&bytes).ok()?.split(SEPARATOR);
    let target = depfile.target.get(parts.next()?.parse().ok()?..)?;
    Some(format!(
        "{target}:{}",
        parts.map(|part| roots.resolve_stored_path(part)).collect::<Option<String>>()?
    ))
}

/// Returns the leading `./` of a Make target. gcc drops it and clang does not, so the stored
/// dependency file records how many bytes were dropped.
pub fn leading_dots(target: &str) -> &str {
    &target[..target.len() - target.trim_start_matches("./").len()]
}

fn escaped(roots: &Roots) -> Roots {
    Roots::new(roots.folders().iter().map(|folder| Depfile::escaped(folder)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_moves_with_its_roots_and_its_target() {
        let depfile = |target: &str| Depfile {
            path: "k.d".into(),
            target: target.to_owned(),
            lists_system_headers: true,
            has_empty_rules: true,
        };
        let roots = |folder: &str| Roots::new(vec![folder.to_owned()]);
        let contents = "a.o: /a\\ b/k.c \\\n /x\\ /a\\ b/h.h\n/a\\ b/h.h:\n";
        let packed = pack(contents, &depfile("./a.o"), &roots("/a b")).unwrap();
        assert_eq!(
            unpack(&packed, &depfile("./b.o"), &roots("/c#")).unwrap(),
            "b.o: /c\\#/k.c \\\n /x\\ /a\\ b/h.h\n/c\\#/h.h:\n"
        );
    }
}
