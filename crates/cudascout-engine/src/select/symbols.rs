//! A borrowed library must link with the libraries around it. The right soname is not enough:
//! cuSPARSE 12.4 needs symbols that nvJitLink 12.1 lacks.

use std::collections::HashSet;

use cudascout_base::{Os, Reason};
use cudascout_binary::graph::owner_of;
use cudascout_binary::{Binary, Import};
use cudascout_catalog::{self as catalog, Entry, Kind};

use super::Selection;
use super::groups::gap;
use crate::site::{File, Installation};

impl Selection {
    pub(super) fn symbol_objection(
        &self,
        installation: &Installation,
        file: &File,
    ) -> Option<Reason> {
        let entry = file.entry;
        if entry.kind != Kind::Lib || !self.is_borrowed(installation) {
            return None;
        }
        let os = self.search.system.target().os();
        let is_apart = |other: &Entry| entry.group().is_none() || other.group() != entry.group();

        let fails_dependant = entry.dependants().filter(is_apart).find_map(|dependant| {
            let symbol = missing_symbol(&self.choose(dependant).pick.as_ref()?.1, file, os)?;
            Some(Reason::LacksSymbol { symbol, dependant: dependant.name })
        });
        // The anchor's own libraries are never replaced, so a borrowed one must make do with them.
        fails_dependant.or_else(|| {
            let is_settled =
                |own: &Entry| own.group().is_none_or(|g| gap(&self.anchor, g).is_none());
            entry.dependencies().filter(is_apart).filter(is_settled).find_map(|dependency| {
                let symbol = missing_symbol(file, &self.anchor.file(dependency)?, os)?;
                Some(Reason::NeedsSymbol { symbol, dependency: dependency.name })
            })
        })
    }
}

/// A symbol that `dependant` wants of `library` and would not get.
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
