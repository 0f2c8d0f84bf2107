//! Detects precompiled headers. When compiling, gcc and clang use `a.h.gch` in place of `a.h`, but
//! preprocessing alone does not show that.

use std::path::Path;

use cudascout_action::Fact;

use super::executed::Executed;
use super::lookups::{folder_of, join, pre_included};
use super::search_path::SearchPath;
use crate::uncached::Uncached;

/// Returns an `Absent` fact for each path where the compiler would look for a precompiled header,
/// or an error if one exists. Only an `-include` header or the source's first `#include` can be
/// precompiled.
pub fn absent(
    args: &[&str],
    executed: &[Executed<'_>],
    source: &str,
    search: &SearchPath,
) -> Result<Vec<Fact>, Uncached> {
    let first = executed
        .iter()
        .find(|directive| directive.within == source)
        .map(|directive| &*directive.include.name);
    let mut facts = Vec::new();
    for name in pre_included(args).chain(first) {
        let searched = search.folders.iter().map(String::as_str).chain([folder_of(source)]);
        let folders = searched.filter(|_| !name.starts_with('/')).chain([""]);
        for header in folders.map(|folder| join(folder, name)) {
            for path in ["gch", "pch"].map(|extension| format!("{header}.{extension}")) {
                if Path::new(&path).exists() {
                    return Err(Uncached::PrecompiledHeader);
                }
                facts.push(Fact::Absent(path));
            }
        }
    }
    Ok(facts)
}
