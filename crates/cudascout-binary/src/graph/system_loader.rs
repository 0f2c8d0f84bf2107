//! A model of how glibc's loader, or Windows', searches for a binary's dependencies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Defect, Os, System, Via, files};

use super::{Module, Modules, Need, Node, Resolver};
use crate::format::Links;
use crate::loader::{Candidate, Loader, search_folders};

/// The libraries that a Python process has already loaded, by requested name and by soname.
pub type Imported = HashMap<String, Candidate>;

/// Resolves needs as the system loader would.
pub struct SystemLoader<'a> {
    system: &'a System,
    loader: Loader<'a>,
    modules: &'a Modules,
    supplied: &'a [PathBuf],
    imported: Option<&'a Imported>,
    interpreter: Option<&'a Module>,
    is_present: &'a dyn Fn(&str) -> bool,
}

impl<'a> SystemLoader<'a> {
    /// Makes a resolver for binaries of `system`'s target platform. A library whose name
    /// `is_present` accepts is assumed to exist, and is left out of the graph.
    pub fn new(
        system: &'a System,
        modules: &'a Modules,
        is_present: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        Self {
            system,
            loader: Loader::new(system),
            modules,
            supplied: &[],
            imported: None,
            interpreter: None,
            is_present,
        }
    }

    /// Adds folders whose libraries a Python package may have loaded by path beforehand. These
    /// folders are searched last.
    pub fn with_preload_folders(self, supplied: &'a [PathBuf]) -> Self {
        Self { supplied, ..self }
    }

    /// Adds the libraries that are already loaded. The loader reuses them without a search.
    pub fn with_already_loaded(self, imported: Option<&'a Imported>) -> Self {
        Self { imported, ..self }
    }

    /// Sets the program that opens the root file. The program's `RPATH` applies to everything that
    /// it loads, which conda's Python relies on.
    pub fn with_interpreter(self, interpreter: Option<&'a Module>) -> Self {
        Self { interpreter, ..self }
    }

    /// Returns every file of this name on the search paths of `parent`, in the loader's order.
    fn files_named(&self, name: &str, nodes: &[Node], parent: &Node) -> Vec<Candidate> {
        if name.contains('/') {
            let paths = search_folders(name, parent.path().unwrap_or(Path::new("")));
            return paths.into_iter().map(|path| Candidate { path, via: Via::ItsPath }).collect();
        }
        let is_windows = self.system.target().os() == Os::Windows;
        let root = &nodes[0];
        let mut folders = Vec::new();
        if is_windows {
            let root_folder = root.path().and_then(Path::parent);
            folders.extend(
                root_folder.map(|folder| (folder.to_owned(), Via::FolderOf(root.name.clone()))),
            );
        } else if runpath(parent).is_none() {
            // An RPATH also applies to indirect dependencies, but a RUNPATH disables it.
            let ancestors =
                std::iter::successors(Some(parent), |node| Some(&nodes[node.needed_by?]));
            for node in ancestors.filter(|node| runpath(node).is_none()) {
                let rpath = node.module.as_ref().and_then(|module| module.links.rpath.as_deref());
                folders.extend(self.folders_in(rpath, node, Via::Rpath));
            }
            if let Some(Module {
                real,
                links: Links { rpath: Some(rpath), runpath: None, .. },
                ..
            }) = self.interpreter
            {
                let via = Via::Rpath(files::name_of(real).to_owned());
                folders.extend(
                    search_folders(rpath, real).into_iter().map(|folder| (folder, via.clone())),
                );
            }
        }
        // Python 3.8 and later ignore `PATH` for an extension's dependencies.
        let ignores_path = root.name.ends_with(".pyd") || is_windows && !self.supplied.is_empty();
        let listed = self.loader.first_folders().map(|folder| (folder.path, folder.via));
        folders.extend(listed.filter(|(_, via)| !(ignores_path && *via == Via::Variable("PATH"))));
        folders.extend(self.folders_in(runpath(parent), parent, Via::Runpath));

        let files_in_folder = |(folder, via): (PathBuf, Via)| {
            let files = self.loader.files_in(&folder, name).into_iter();
            files.map(move |path| Candidate { path, via: via.clone() })
        };
        let supplied = self.supplied.iter().map(|folder| (folder.clone(), Via::Package));
        let skips_defaults =
            parent.module.as_ref().is_some_and(|module| module.links.skips_default_folders);
        let is_allowed = |file: &Candidate| {
            !skips_defaults
                || self.loader.default_folders().all(|folder| !file.path.starts_with(folder.path))
        };
        let imported = self.imported.and_then(|imported| imported.get(name)).cloned();
        (imported.into_iter())
            .chain(folders.into_iter().flat_map(files_in_folder))
            .chain(self.loader.fallback_candidates(name).filter(is_allowed))
            .chain(supplied.flat_map(files_in_folder))
            .collect()
    }

    /// Returns the folders in `list`, which is the `RPATH` or `RUNPATH` of `node`, with `$ORIGIN`
    /// and `$LIB` expanded.
    fn folders_in(
        &self,
        list: Option<&str>,
        node: &Node,
        via: fn(String) -> Via,
    ) -> Vec<(PathBuf, Via)> {
        let Some((list, path)) = list.zip(node.path()) else { return Vec::new() };
        let lib = format!("lib/{}", self.system.target().triplet());
        let folders = search_folders(&list.replace("${LIB}", &lib).replace("$LIB", &lib), path);
        folders.into_iter().map(|folder| (folder, via(node.name.clone()))).collect()
    }
}

impl Resolver for SystemLoader<'_> {
    fn system(&self) -> &System {
        self.system
    }

    fn modules(&self) -> &Modules {
        self.modules
    }

    fn candidates(&self, nodes: &[Node], parent: usize, need: &Need) -> Option<Vec<Candidate>> {
        if matches!(need, Need::Listed(_)) || (self.is_present)(need.name()) {
            return None;
        }
        let open = |file: &Candidate| self.modules.open_for(self.system, &file.path);
        let mut files = self.files_named(need.name(), nodes, &nodes[parent]);
        // The loader skips a file that is unreadable or for another platform, but fails on a
        // corrupt one.
        files.retain(|file| !matches!(open(file), Err(Defect::Foreign(_) | Defect::Unreadable(_))));
        if let Need::Preload(_) = need {
            // The loader only warns of a preload that it cannot open, so that is left out.
            files.first_mut().filter(|file| open(file).is_ok())?.via = Via::Preload;
        }
        Some(files)
    }

    fn preloads(&self) -> Vec<String> {
        if self.system.target().os() != Os::Linux {
            return Vec::new();
        }
        let file = files::read_text(&self.system.under_sysroot("/etc/ld.so.preload"));
        let lists =
            [self.system.text_var("LD_PRELOAD"), file].map(Option::unwrap_or_default).join(" ");
        lists.split([':', ' ', '\n']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }
}

fn runpath(node: &Node) -> Option<&str> {
    node.module.as_ref()?.links.runpath.as_deref()
}
