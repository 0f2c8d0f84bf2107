//! Meeting a library's needs from the toolkit, for loading it and for linking to it.

use std::path::{Path, PathBuf};

use cudascout_base::{Result, Source, System, Via};
use cudascout_binary::graph::{Graph, Modules, Need, Node, Resolver};
use cudascout_binary::{Candidate, Loader, loader_name};
use cudascout_catalog::{self as catalog, Entry, LibraryName};

use super::Selection;
use super::found::Found;
use crate::site::major_of_library;

/// Resolves CUDA's libraries to the toolkit's copies. Any other is the system loader's business.
pub struct FromToolkit<'a> {
    pub selection: &'a Selection,
    /// The CUDA libraries that are in the process, which beat the toolkit's.
    pub resident: Vec<(LibraryName, PathBuf)>,
    /// Whether what a library's headers name is followed, besides what the catalog lists.
    follows_links: bool,
    modules: Modules,
}

impl<'a> FromToolkit<'a> {
    /// For loading into a process that has these libraries. Whatever a file names must be met.
    #[cfg(feature = "load")]
    pub fn to_load(selection: &'a Selection, loaded: Vec<PathBuf>) -> Self {
        let os = selection.search.system.target().os();
        let identify = |path: PathBuf| {
            Some((catalog::identify_library(path.file_name()?.to_str()?, os)?, path))
        };
        let resident = loaded.into_iter().filter_map(identify).collect();
        Self { resident, follows_links: true, ..Self::to_link(selection) }
    }

    /// For linking. A program is linked to the selected copies alone, even if one of them names
    /// another version of a library.
    pub fn to_link(selection: &'a Selection) -> Self {
        Self { selection, resident: Vec::new(), follows_links: false, modules: Modules::default() }
    }

    /// The graph of one of the toolkit's libraries.
    pub fn graph(&self, entry: Entry) -> Result<Graph> {
        let file = match self.choose(entry) {
            Some(file) => file,
            None => candidate(&self.selection.explain(entry)?),
        };
        Ok(Graph::of_part(entry, file, self))
    }

    /// The copy that is already loaded, or else the toolkit's.
    pub fn choose(&self, entry: Entry) -> Option<Candidate> {
        let mut resident = self.resident.iter().filter(|(name, _)| name.entry == entry);
        match resident.find(|(_, path)| self.other_major_of(path).is_none()) {
            Some((_, path)) => {
                Some(Candidate { path: path.clone(), via: Via::Toolkit(Source::Loaded) })
            }
            None => self.selection.pick(entry).as_ref().map(candidate),
        }
    }

    /// A library's CUDA major, if that is not the toolkit's.
    pub fn other_major_of(&self, library: &Path) -> Option<u32> {
        let ours = self.selection.anchor.major?;
        major_of_library(library, self.system().target()).filter(|theirs| *theirs != ours)
    }
}

impl Resolver for FromToolkit<'_> {
    fn system(&self) -> &System {
        &self.selection.search.system
    }

    fn modules(&self) -> &Modules {
        &self.modules
    }

    fn candidates(&self, nodes: &[Node], asker: usize, need: &Need) -> Option<Vec<Candidate>> {
        // What the system loader brings in, it also finds the needs of.
        let asker =
            nodes[asker].winner.as_ref().filter(|file| matches!(file.via, Via::Toolkit(_)))?;
        let near =
            |path: PathBuf| path.exists().then(|| Candidate { path, via: asker.via.clone() });
        let file = match need {
            Need::Listed(entry) => Some(self.choose(*entry)?),
            Need::Companion(path) => {
                let resident =
                    self.resident.iter().find(|(_, known)| known.file_name() == path.file_name());
                let resident = resident.map(|(_, known)| Candidate {
                    path: known.clone(),
                    via: Via::Toolkit(Source::Loaded),
                });
                Some(resident.or_else(|| near(path.clone()))?)
            }
            Need::Opened(_) | Need::PlugIn(_) => return None,
            Need::Linked(_) if !self.follows_links => return None,
            Need::Linked(name) | Need::Preload(name) => {
                let entry = catalog::identify_library(name, self.system().target().os())?.entry;
                let is_wanted =
                    |file: &Candidate| loader_name(&file.path).eq_ignore_ascii_case(name);
                (self.choose(entry).filter(is_wanted))
                    .or_else(|| near(asker.path.with_file_name(name)))
                    .or_else(|| Loader::new(self.system()).resolve(name))
            }
        };
        Some(Vec::from_iter(file))
    }
}

fn candidate(found: &Found) -> Candidate {
    Candidate { path: found.path().to_owned(), via: Via::Toolkit(found.source()) }
}
