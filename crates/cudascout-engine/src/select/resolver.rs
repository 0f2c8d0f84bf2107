//! Resolves a library's dependencies to the toolkit's files, for loading the library or linking to
//! it.

use std::path::{Path, PathBuf};

use cudascout_base::{Result, Source, System, Via};
use cudascout_binary::graph::{Graph, Modules, Need, Node, Resolver};
use cudascout_binary::{Candidate, Loader, loader_name};
use cudascout_catalog::{self as catalog, Entry, LibraryName};

use super::Selection;
use super::found::Found;
use crate::site::major_of_library;

/// Resolves CUDA libraries to the toolkit's copies. Other libraries are left to the system loader.
pub struct FromToolkit<'a> {
    pub selection: &'a Selection,
    /// The CUDA libraries that the process has already loaded. They take priority over the
    /// toolkit's copies.
    pub already_loaded: Vec<(LibraryName, PathBuf)>,
    /// Whether to follow the dependencies in a library's ELF or PE headers, besides those that the
    /// catalog lists.
    follows_binary_headers: bool,
    modules: Modules,
}

impl<'a> FromToolkit<'a> {
    /// Creates a resolver for loading into a process that already has the libraries in `loaded`. It
    /// also follows the dependencies in each file's headers, since the loader will require them.
    #[cfg(feature = "load")]
    pub fn to_load(selection: &'a Selection, loaded: Vec<PathBuf>) -> Self {
        let os = selection.search.system.target().os();
        let identify = |path: PathBuf| {
            Some((catalog::identify_library(path.file_name()?.to_str()?, os)?, path))
        };
        let already_loaded = loaded.into_iter().filter_map(identify).collect();
        Self { already_loaded, follows_binary_headers: true, ..Self::to_link(selection) }
    }

    /// Creates a resolver for linking. A program is linked only to the selected copies, even if one
    /// of them depends on another version of a library.
    pub fn to_link(selection: &'a Selection) -> Self {
        Self {
            selection,
            already_loaded: Vec::new(),
            follows_binary_headers: false,
            modules: Modules::default(),
        }
    }

    /// Returns the dependency graph of one of the toolkit's libraries.
    pub fn graph(&self, entry: Entry) -> Result<Graph> {
        let file = match self.choose(entry) {
            Some(file) => file,
            None => candidate(&self.selection.explain(entry)?),
        };
        Ok(Graph::of_part(entry, file, self))
    }

    /// Returns the copy of `entry` that is already loaded, or else the toolkit's copy.
    pub fn choose(&self, entry: Entry) -> Option<Candidate> {
        let mut already_loaded = self.already_loaded.iter().filter(|(name, _)| name.entry == entry);
        match already_loaded.find(|(_, path)| self.other_major_of(path).is_none()) {
            Some((_, path)) => {
                Some(Candidate { path: path.clone(), via: Via::Toolkit(Source::Loaded) })
            }
            None => self.selection.pick(entry).as_ref().map(candidate),
        }
    }

    /// Returns a library's CUDA major if it differs from the toolkit's.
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

    fn candidates(&self, nodes: &[Node], dependant: usize, need: &Need) -> Option<Vec<Candidate>> {
        // Only the toolkit's files are followed. The system loader resolves the dependencies of the
        // libraries that it finds itself.
        let dependant =
            nodes[dependant].chosen.as_ref().filter(|file| matches!(file.via, Via::Toolkit(_)))?;
        let existing_file =
            |path: PathBuf| path.exists().then(|| Candidate { path, via: dependant.via.clone() });
        let file = match need {
            Need::Listed(entry) => Some(self.choose(*entry)?),
            Need::Companion(path) => {
                let already_loaded = self
                    .already_loaded
                    .iter()
                    .find(|(_, known)| known.file_name() == path.file_name());
                let already_loaded = already_loaded.map(|(_, known)| Candidate {
                    path: known.clone(),
                    via: Via::Toolkit(Source::Loaded),
                });
                Some(already_loaded.or_else(|| existing_file(path.clone()))?)
            }
            Need::Opened(_) | Need::PlugIn(_) => return None,
            Need::Linked(_) if !self.follows_binary_headers => return None,
            Need::Linked(name) | Need::Preload(name) => {
                let entry = catalog::identify_library(name, self.system().target().os())?.entry;
                let is_wanted =
                    |file: &Candidate| loader_name(&file.path).eq_ignore_ascii_case(name);
                (self.choose(entry).filter(is_wanted))
                    .or_else(|| existing_file(dependant.path.with_file_name(name)))
                    .or_else(|| Loader::new(self.system()).resolve(name))
            }
        };
        Some(Vec::from_iter(file))
    }
}

fn candidate(found: &Found) -> Candidate {
    Candidate { path: found.path().to_owned(), via: Via::Toolkit(found.source()) }
}
