//! Explains why the loader misses a library that is on disk, by the `RPATH` or `RUNPATH` at fault.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, files};
use cudascout_binary::graph::{Need, Node};
use cudascout_binary::search_folders;

use super::faults::Faults;
use super::reader::without_dot_dot;

/// The longest search path that is quoted in a message, in bytes.
const MAX_QUOTED_LENGTH: usize = 120;

impl Faults<'_> {
    /// Looks for a missing non-CUDA library in the likely places: near the files that need it, on
    /// their search paths, in the package, and in the Python environment.
    pub(super) fn copy_nearby(&self, node: &Node) -> Option<PathBuf> {
        let mut folders = Vec::new();
        for ancestor in self.ancestors_of(node) {
            let ancestor_folder = ancestor.path().and_then(Path::parent).into_iter();
            folders.extend(
                ancestor_folder.flat_map(|folder| {
                    [folder.to_owned(), folder.join("lib"), folder.join("../lib")]
                }),
            );
            folders.extend(own_search_folders(ancestor));
        }
        let in_package =
            || self.siblings.iter().find(|sibling| files::name_of(sibling) == node.name).cloned();
        let in_environment =
            || self.machine.installed_library(&node.name).filter(|_| self.is_in_python);
        let is_usable = |path: &PathBuf| {
            self.open(path).is_some_and(|module| {
                self.graph.nodes[0]
                    .module
                    .as_ref()
                    .is_some_and(|root| root.platform == module.platform)
            })
        };
        let nearby =
            folders.iter().map(|folder| without_dot_dot(&folder.join(&node.name))).find(is_usable);
        nearby.or_else(in_package).or_else(in_environment)
    }

    /// Returns a clause to append to the message about a library at `copy` that the loader misses.
    /// It says what is wrong with the search paths, and is empty if they do not apply.
    pub(super) fn search_path_hint(&self, node: &Node, copy: &Path) -> String {
        let parent = self.parent(node);
        let is_linked = matches!(self.graph.need_for(node), Some(Need::Linked(_)));
        let Some(module) =
            parent.module.as_ref().filter(|module| is_linked && module.platform.os() == Os::Linux)
        else {
            return String::new();
        };
        let folder = copy.parent().map(files::real_or_same);
        let leads_there = |other: &&Node| {
            own_search_folders(other)
                .iter()
                .any(|listed| Some(files::real_or_same(listed)) == folder)
        };
        let (name, links) = (&parent.name, &module.links);
        if let Some(ancestor) = self.ancestors_of(node).skip(1).find(leads_there) {
            return if ancestor.module.as_ref().is_some_and(|module| module.links.runpath.is_some())
            {
                format!(
                    ": the RUNPATH of {} lists that folder, but does not apply to {name}",
                    ancestor.name
                )
            } else {
                format!(
                    ": the RPATH of {} lists that folder, but the RUNPATH of {name} switches it \
                     off",
                    ancestor.name
                )
            };
        }
        let search_path = links
            .runpath
            .as_ref()
            .map(|list| ("RUNPATH", list))
            .or(links.rpath.as_ref().map(|list| ("RPATH", list)));
        match search_path {
            Some((kind, list)) if list.len() <= MAX_QUOTED_LENGTH => {
                format!(": the {kind} of {name} is `{list}`")
            }
            Some((kind, _)) => format!(": the {kind} of {name} does not list that folder"),
            None => format!(": {name} has no search path"),
        }
    }

    /// Returns the file that needs `node`, then the file that needs that one, and so on up to the
    /// root.
    fn ancestors_of<'n>(&'n self, node: &Node) -> impl Iterator<Item = &'n Node> {
        let parent = |node: &Node| Some(&self.graph.nodes[node.needed_by?]);
        std::iter::successors(parent(node), move |node| parent(node))
    }
}

/// Returns the folders in a file's `RUNPATH`, or else in its `RPATH`.
fn own_search_folders(node: &Node) -> Vec<PathBuf> {
    let list = node
        .module
        .as_ref()
        .and_then(|module| module.links.runpath.as_ref().or(module.links.rpath.as_ref()));
    list.zip(node.path()).map(|(list, path)| search_folders(list, path)).unwrap_or_default()
}
