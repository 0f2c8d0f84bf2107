//! Finds the bundled libraries that a copy on `LD_LIBRARY_PATH` could override, despite the
//! program's rpath.
//!
//! When a file has a `RUNPATH`, as NVIDIA's libraries do, the loader ignores the program's rpath
//! and tries `LD_LIBRARY_PATH` first for that file's dependencies. The loader never searches for a
//! library that is already loaded, so the fix is to link those dependencies into the program.

use std::collections::BTreeSet;

use cudascout_base::Os;
use cudascout_binary::graph::{Graph, Need, Node};
use cudascout_catalog::{Tie, identify_library};

use super::Contents;

/// Returns every name of the bundled libraries that a file with a `RUNPATH` depends on.
pub fn names(contents: &Contents, graph: &Graph) -> Vec<String> {
    let has_runpath = |node: &&Node| {
        // Bundling removes the `RUNPATH` of the programs and of the user's own libraries.
        let keeps_runpath = contents
            .name_of(node)
            .map_or(node.needed_by.is_some(), |name| contents.libraries[name].entry.is_some());
        keeps_runpath && node.module.as_ref().is_some_and(|module| module.links.runpath.is_some())
    };
    let dependencies = graph.nodes.iter().filter(has_runpath).flat_map(|node| &node.needs);
    let dependencies = dependencies.map(|(_, index)| &graph.nodes[*index]);
    // Linking a library that needs the driver would keep the program from starting without a GPU.
    let without_driver = dependencies.filter(|node| !links_driver(graph, node));
    let names = without_driver.filter_map(|node| contents.name_of(node));
    names
        .flat_map(|name| [name].into_iter().chain(&contents.libraries[name].aliases))
        .cloned()
        .collect()
}

/// Returns whether a library links the driver, directly or indirectly.
fn links_driver(graph: &Graph, node: &Node) -> bool {
    let (mut pending, mut seen) = (vec![node], BTreeSet::new());
    while let Some(node) = pending.pop() {
        let names = node.module.iter().flat_map(|module| &module.links.needed);
        if names
            .filter_map(|name| identify_library(name, Os::Linux))
            .any(|name| name.entry.tie == Tie::Driver)
        {
            return true;
        }
        let linked = node
            .needs
            .iter()
            .filter(|(need, next)| matches!(need, Need::Linked(_)) && seen.insert(*next));
        pending.extend(linked.map(|(_, next)| &graph.nodes[*next]));
    }
    false
}
