//! What a file loads, at start-up and on first use, and which copy of each library wins.
//!
//! The graph is built in the same way for loading, linking and diagnosing. Only the [`Resolver`]
//! differs, which decides what file is used for each library.

mod module;
mod symbols;
mod system_loader;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Defect, Os, System, Via, files};
use cudascout_catalog::{self as catalog, Entry, LibraryName};

pub use self::module::{Module, Modules};
pub use self::symbols::owner_of;
pub use self::system_loader::{Imported, SystemLoader};
use crate::companions;
use crate::loader::Candidate;

/// A file's dependency on a library.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// The file's headers name this library.
    Linked(String),
    /// cudascout's catalog of CUDA libraries lists this one as a dependency, though the file's
    /// headers may not.
    Listed(Entry),
    /// The file opens this library by name on first use, as NVRTC does its builtins. The path is
    /// where the library is expected, and may not exist.
    Companion(PathBuf),
    /// The file has this library's name among its strings, so it is assumed to open it at run time.
    Opened(String),
    /// The file has the name of this neighbouring library among its strings, and is assumed to open
    /// it by path at run time.
    PlugIn(PathBuf),
    /// `LD_PRELOAD` or `/etc/ld.so.preload` makes the loader load this library first.
    Preload(String),
}

impl Need {
    /// Returns the name of the needed library.
    pub fn name(&self) -> &str {
        match self {
            Self::Linked(name) | Self::Opened(name) | Self::Preload(name) => name,
            Self::Listed(entry) => entry.name,
            Self::Companion(path) | Self::PlugIn(path) => files::name_of(path),
        }
    }
}

/// Decides which files could be loaded for a dependency.
pub trait Resolver {
    /// Returns the system to search. Its target must be the platform of the graph's files.
    fn system(&self) -> &System;

    /// Returns the cache of the binaries that have been read so far.
    fn modules(&self) -> &Modules;

    /// Returns the files that could meet a need of `nodes[parent]`, in order of preference. `None`
    /// leaves the need out of the graph.
    fn candidates(&self, nodes: &[Node], parent: usize, need: &Need) -> Option<Vec<Candidate>>;

    /// Returns the libraries that `nodes[parent]` opens at run time, besides those in the catalog.
    fn opened_by(&self, _nodes: &[Node], _asker: usize) -> Vec<Need> {
        Vec::new()
    }

    /// Returns the names of the libraries that are loaded before the root file's dependencies.
    fn preloads(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One program or library in a dependency [`Graph`]: the name that it was requested by, and the
/// copies that were found.
pub struct Node {
    /// The name that the library was requested by, such as `libcublas.so.12`. For the file that the
    /// graph starts from, it is the file name.
    pub name: String,
    /// Which CUDA library and version the name stands for, if it is one of CUDA's.
    pub cuda: Option<LibraryName>,
    /// The index of the first node that needs this library. It is `None` for the root.
    pub needed_by: Option<usize>,
    /// Whether the library is opened on first use, and not when the program starts.
    pub is_lazy: bool,
    /// The copy that gets loaded, or `None` if the search found no file of this name.
    pub chosen: Option<Candidate>,
    /// The other loadable copies that the search found, which the chosen copy shadows.
    pub shadowed: Vec<Candidate>,
    /// The headers of the copy that gets loaded, or `None` if that copy is missing or has a defect.
    pub module: Option<Rc<Module>>,
    /// Why the copy that was found cannot be loaded, if it cannot.
    pub defect: Option<Defect>,
    /// The file's own dependencies, each with the index of the node that it resolved to.
    pub needs: Vec<(Need, usize)>,
    /// The indices, in [`Module::imports`], of the symbols that nothing in the graph defines.
    undefined: OnceCell<Vec<usize>>,
}

impl Node {
    /// Returns the path of the copy that gets loaded.
    pub fn path(&self) -> Option<&Path> {
        self.chosen.as_ref().map(|chosen| chosen.path.as_path())
    }

    fn new(name: &str, chosen: Option<Candidate>, resolver: &dyn Resolver) -> Self {
        let system = resolver.system();
        let opened =
            chosen.as_ref().map(|chosen| resolver.modules().open_for(system, &chosen.path));
        Self {
            name: name.to_owned(),
            cuda: catalog::identify_library(files::name_of(Path::new(name)), system.target().os()),
            needed_by: None,
            is_lazy: false,
            chosen,
            shadowed: Vec::new(),
            module: opened.clone().and_then(Result::ok),
            defect: opened.and_then(Result::err),
            needs: Vec::new(),
            undefined: OnceCell::new(),
        }
    }

    /// Makes the node for a library from the catalog, named after its file. The file may be a
    /// static library, whose name does not identify the entry.
    fn of_part(entry: Entry, file: Candidate, resolver: &dyn Resolver) -> Self {
        let node = Self::new(files::name_of(&file.path), Some(file.clone()), resolver);
        Self { cuda: node.cuda.or(Some(LibraryName { entry, version: None })), ..node }
    }

    /// Returns the dependencies that are loaded together with this file.
    fn startup_needs(&self) -> Vec<Need> {
        let linked = self.module.iter().flat_map(|module| module.links.needed.clone());
        let listed = self.cuda.iter().flat_map(|name| name.entry.dependencies());
        linked.map(Need::Linked).chain(listed.map(Need::Listed)).collect()
    }

    /// Returns the libraries that the catalog says this file opens on first use.
    fn first_use_needs(&self, os: Os) -> Vec<Need> {
        let library = self.cuda.zip(self.path()).filter(|_| self.module.is_some());
        let companions =
            library.map(|(name, path)| companions::expected_paths(path, name.entry, os));
        companions.into_iter().flatten().map(Need::Companion).collect()
    }
}

/// A program or library, called the root, and every library that it loads.
pub struct Graph {
    /// The root, then its libraries in the order that glibc loads them: breadth first.
    pub nodes: Vec<Node>,
}

impl Graph {
    /// Builds the graph of any program or library.
    pub fn of_file(path: &Path, resolver: &dyn Resolver) -> Self {
        let file = Candidate { path: path.to_owned(), via: Via::Caller };
        let mut root = Node::new(files::name_of(path), Some(file), resolver);
        // The kernel gives the loader a program's real path, so `$ORIGIN` is that folder.
        if let Some(program) = root.module.as_ref().filter(|module| module.links.soname.is_none())
            && path.is_symlink()
        {
            root.chosen = Some(Candidate { path: program.real.clone(), via: Via::Caller });
        }
        Self::build(root, resolver)
    }

    /// Builds the graph of a toolkit's shared or static library.
    pub fn of_part(entry: Entry, file: Candidate, resolver: &dyn Resolver) -> Self {
        Self::build(Node::of_part(entry, file, resolver), resolver)
    }

    /// Returns the first node that needs `node`. For the root, it returns the root.
    pub fn parent_of(&self, node: &Node) -> &Node {
        &self.nodes[node.needed_by.unwrap_or(0)]
    }

    /// Returns the dependency that first added `node` to the graph, or `None` for the root.
    pub fn need_for(&self, node: &Node) -> Option<&Need> {
        let needs = &self.nodes[node.needed_by?].needs;
        needs
            .iter()
            .find(|(_, index)| std::ptr::eq(&self.nodes[*index], node))
            .map(|(need, _)| need)
    }

    /// Returns the nodes in an order where each comes after its dependencies.
    pub fn dependencies_first(&self) -> Vec<&Node> {
        fn visit<'a>(
            nodes: &'a [Node],
            index: usize,
            seen: &mut [bool],
            order: &mut Vec<&'a Node>,
        ) {
            if !std::mem::replace(&mut seen[index], true) {
                nodes[index].needs.iter().for_each(|(_, next)| visit(nodes, *next, seen, order));
                order.push(&nodes[index]);
            }
        }
        let mut order = Vec::new();
        visit(&self.nodes, 0, &mut vec![false; self.nodes.len()], &mut order);
        order
    }

    fn build(root: Node, resolver: &dyn Resolver) -> Self {
        let mut graph = Self { nodes: vec![root] };
        graph.add_needs(0, resolver.preloads().into_iter().map(Need::Preload).collect(), resolver);
        // All start-up dependencies are resolved before any library that is opened on first use.
        let (mut next_startup, mut next_first_use) = (0, 0);
        while next_first_use < graph.nodes.len() {
            if next_startup < graph.nodes.len() {
                graph.add_needs(next_startup, graph.nodes[next_startup].startup_needs(), resolver);
                next_startup += 1;
            } else {
                let mut needs =
                    graph.nodes[next_first_use].first_use_needs(resolver.system().target().os());
                needs.extend(resolver.opened_by(&graph.nodes, next_first_use));
                graph.add_needs(next_first_use, needs, resolver);
                next_first_use += 1;
            }
        }
        graph
    }

    fn add_needs(&mut self, parent: usize, needs: Vec<Need>, resolver: &dyn Resolver) {
        for need in needs {
            if let Some(index) = self.resolve(parent, &need, resolver) {
                self.nodes[parent].needs.push((need, index));
            }
        }
    }

    /// Returns the index of the node that meets a need of `nodes[parent]`, adding a node if the
    /// library is new. Returns `None` if the resolver leaves the need out.
    fn resolve(&mut self, parent: usize, need: &Need, resolver: &dyn Resolver) -> Option<usize> {
        let is_named = |known: &str| match resolver.system().target().os() {
            Os::Windows => known.eq_ignore_ascii_case(need.name()),
            _ => known == need.name(),
        };
        // A missing library is searched for again, since this file may have other search paths.
        let meets_need = |node: &Node| match need {
            _ if node.chosen.is_none() => false,
            Need::Listed(entry) => node.cuda.is_some_and(|name| name.entry == *entry),
            _ => {
                let soname = node.module.as_ref().and_then(|module| module.links.soname.as_deref());
                node.needed_by.is_some() && is_named(&node.name) || soname.is_some_and(is_named)
            }
        };
        if let Some(index) = self.nodes.iter().position(meets_need) {
            return Some(index);
        }

        let mut candidates = resolver.candidates(&self.nodes, parent, need)?.into_iter();
        let mut new = match (need, candidates.next()) {
            (Need::Listed(entry), Some(file)) => Node::of_part(*entry, file, resolver),
            (_, chosen) => Node::new(need.name(), chosen, resolver),
        };
        let is_same_file = |node: &Node| match (&node.module, &new.module) {
            (Some(known), Some(module)) => known.real == module.real,
            _ => new.chosen.is_none() && is_named(&node.name),
        };
        if let Some(index) = self.nodes.iter().position(is_same_file) {
            return Some(index);
        }

        let mut seen: Vec<_> = new.module.iter().map(|module| module.real.clone()).collect();
        for candidate in candidates {
            let opened = resolver.modules().open_for(resolver.system(), &candidate.path);
            if let Some(module) = opened.ok().filter(|module| !seen.contains(&module.real)) {
                seen.push(module.real.clone());
                new.shadowed.push(candidate);
            }
        }
        new.needed_by = Some(parent);
        new.is_lazy = matches!(need, Need::Companion(_) | Need::Opened(_) | Need::PlugIn(_))
            || self.nodes[parent].is_lazy;
        self.nodes.push(new);
        Some(self.nodes.len() - 1)
    }
}
