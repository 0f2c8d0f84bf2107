//! Checks that a library from another installation links with the toolkit's other libraries. A
//! matching soname is not enough: cuSPARSE 12.4 needs symbols that nvJitLink 12.1 lacks.

use std::collections::HashSet;

use cudascout_base::{Os, Reason};
use cudascout_binary::graph::owner_of;
use cudascout_binary::{Binary, Import};
use cudascout_catalog::{self as catalog, Entry, Kind};

use super::Selection;
use super::groups::missing_parts;
use crate::site::{File, Installation};

impl Selection {
    /// Returns a reason to reject a library from another installation if it lacks a symbol that one
    /// of the toolkit's libraries imports, or imports a symbol that they lack.
    pub(super) fn symbol_mismatch(
        &self,
        installation: &Installation,
        file: &File,
    ) -> Option<Reason> {
        let entry = file.entry;
        if entry.kind != Kind::Lib || !self.is_borrowed(installation) {
            return None;
        }
        let os = self.search.system.target().os();
        let is_outside_group =
            |other: &Entry| entry.group().is_none() || other.group() != entry.group();

        let fails_dependant = entry.dependants().filter(is_outside_group).find_map(|dependant| {
            let symbol = missing_symbol(&self.choose(dependant).pick.as_ref()?.1, file, os)?;
            Some(Reason::LacksSymbol { symbol, dependant: dependant.name })
        });
        // The selected installation's own libraries are never replaced, so a borrowed library must
        // work with them as they are.
        fails_dependant.or_else(|| {
            let stays_in_anchor =
                |own: &Entry| own.group().is_none_or(|g| missing_parts(&self.anchor, g).is_none());
            entry.dependencies().filter(is_outside_group).filter(stays_in_anchor).find_map(
                |dependency| {
                    let symbol = missing_symbol(file, &self.anchor.file(dependency)?, os)?;
                    Some(Reason::NeedsSymbol { symbol, dependency: dependency.name })
                },
            )
        })
    }
}

/// Returns a symbol that `dependant` imports from `library`, but that `library` does not export.
fn missing_symbol(dependant: &File, library: &File, os: Os) -> Option<String> {
    let (dependant, provider) =
        (Binary::open(&dependant.path).ok()?, Binary::open(&library.path).ok()?);
    let needed = dependant.links().ok()?.needed;
    let is_library = |name: &String| library.entry.parse(name, os).is_some();
    let position = needed.iter().position(is_library)?;
    let exports: HashSet<_> = provider.exports().ok()?.into_iter().collect();
    let identified: Vec<_> =
        needed.iter().map(|name| (name.as_str(), catalog::identify_library(name, os))).collect();
    let is_missing = |import: &Import| {
        !exports.contains(import.name.as_bytes())
            && owner_of(import, identified.iter().copied()) == Some(position)
    };
    dependant.imports().ok()?.into_iter().find(is_missing).map(|import| import.name)
}
