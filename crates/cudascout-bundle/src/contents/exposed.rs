//! The libraries that the program's rpath does not protect.
//!
//! For a file with a `RUNPATH`, as NVIDIA's have, the loader ignores the program's rpath and tries
//! `LD_LIBRARY_PATH` first. It searches for nothing that the program has loaded already.

use std::collections::BTreeSet;

use cudascout_base::Os;
use cudascout_binary::graph::{Graph, Need, Node};
use cudascout_catalog::{Tie, identify_library};

use super::Contents;

/// Every name of the bundle's libraries that such a file asks for.
pub fn names(contents: &Contents, graph: &Graph) -> Vec<String> {
    let has_runpath = |node: &&Node| {
        // The programs and the user's own libraries lose theirs.
        let keeps_it = contents
            .name_of(node)
            .map_or(node.needed_by.is_some(), |name| contents.libraries[name].entry.is_some());
        keeps_it && node.module.as_ref().is_some_and(|module| module.links.runpath.is_some())
    };
    let asked = graph.nodes.iter().filter(has_runpath).flat_map(|node| &node.needs);
    let asked = asked.map(|(_, index)| &graph.nodes[*index]);
    // Linking one that needs the driver would keep the program from starting without a GPU.
    let harmless = asked.filter(|node| !links_driver(graph, node));
    let names = harmless.filter_map(|node| contents.name_of(node));
    names
        .flat_map(|name| [name].into_iter().chain(&contents.libraries[name].aliases))
        .cloned()
        .collect()
}

/// Whether loading a node loads the driver.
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
