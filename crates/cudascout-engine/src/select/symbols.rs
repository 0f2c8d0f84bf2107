//! A borrowed library must link with the libraries around it. The right soname is not enough:
//! cuSPARSE 12.4 needs symbols that nvJitLink 12.1 lacks.

use std::collections::HashSet;

use cudascout_base::Os;
use cudascout_binary::Binary;
use cudascout_catalog::{self as catalog, Entry, Kind};

use super::Selection;
use super::groups::gap;
use crate::site::{File, Installation};

impl Selection {
    pub(super) fn symbol_objection(
        &self,
        installation: &Installation,
        file: &File,
    ) -> Option<String> {
        let entry = file.entry;
        if entry.kind != Kind::Lib || !self.is_borrowed(installation) {
            return None;
        }
        let os = self.search.system.target().os();
        let is_apart = |other: &Entry| entry.group().is_none() || other.group() != entry.group();

        let fails_dependant = entry.dependants().filter(is_apart).find_map(|dependant| {
            let symbol = missing_symbol(&self.choose(dependant).pick.as_ref()?.1, file, os)?;
            Some(format!("lacks {symbol}, which {dependant} needs"))
        });
        // The anchor's own libraries are never replaced, so a borrowed one must make do with them.
        fails_dependant.or_else(|| {
            let is_settled =
                |own: &Entry| own.group().is_none_or(|g| gap(&self.anchor, g).is_none());
            entry.dependencies().filter(is_apart).filter(is_settled).find_map(|dependency| {
                let symbol = missing_symbol(file, &self.anchor.file(dependency)?, os)?;
                Some(format!("needs {symbol}, which the toolkit's {dependency} lacks"))
            })
        })
    }
}

/// A symbol that `dependant` wants of `library` and would not get.
fn missing_symbol(dependant: &File, library: &File, os: Os) -> Option<String> {
    let (dependant, provider) =
        (Binary::open(&dependant.path).ok()?, Binary::open(&library.path).ok()?);
    let identify = |name: &String| Some(catalog::identify_library(name, os)?.entry);
    let needed: Vec<_> = dependant.links().ok()?.needed.iter().filter_map(identify).collect();
    if !needed.contains(&library.entry) {
        return None;
    }
    let exports: HashSet<_> = provider.exports().ok()?.into_iter().collect();
    let mut imports = dependant.imports().ok()?.into_iter();
    let missing = imports.find(|import| {
        // Without a symbol version, the name tells: `cublasLtMatmul` is cuBLASLt's, not cuBLAS's.
        let by_name = || {
            let named = needed.iter().filter(|entry| import.name.contains(entry.name));
            named.max_by_key(|entry| entry.name.len()).copied()
        };
        let owner = import.library.as_ref().map_or_else(by_name, identify);
        owner == Some(library.entry) && !exports.contains(import.name.as_bytes())
    });
    missing.map(|import| import.name)
}
