//! Checks symbols, because a library with the right name may be older than the one that a file was
//! linked against.

use cudascout_base::{Error, ErrorKind, Os, Result};
use cudascout_binary::Import;
use cudascout_binary::graph::{Graph, Need, Node, owner_of};

use super::Contents;
use crate::resolver::OTHER_TOOLKIT;

/// Fails if one of the bundle's libraries lacks a symbol that `node` needs of it.
pub fn check(contents: &Contents, graph: &Graph, node: &Node) -> Result<()> {
    let linked = node.needs.iter().filter(|(need, _)| matches!(need, Need::Linked(_)));
    let bundled = linked
        .map(|(_, index)| &graph.nodes[*index])
        .filter(|needed| contents.name_of(needed).is_some());
    // Skip dependencies within one component: they come from one package, and reading their symbols
    // is slow.
    let component = |node: &Node| node.cuda.map(|name| name.entry.component.name);
    let bundled: Vec<_> = bundled
        .filter(|needed| node.cuda.is_none() || component(needed) != component(node))
        .collect();
    // A library may get symbols from whatever loads it, so only a program's symbols must all be
    // defined. A missing symbol that names no library is attributed to the user's own library.
    let is_graph_complete =
        contents.platform.os() == Os::Linux && graph.nodes.iter().all(|node| node.module.is_some());
    let is_program = node.needed_by.is_none() && contents.name_of(node).is_none();
    let user_library = bundled
        .iter()
        .copied()
        .find(|needed| is_graph_complete && is_program && needed.cuda.is_none());
    let owner = |import: &Import| {
        let names = graph.nodes.iter().map(|node| (&*node.name, node.cuda));
        let is_driver_symbol = ["cu", "nvml"].iter().any(|start| import.name.starts_with(start));
        owner_of(import, names)
            .map(|index| &graph.nodes[index])
            .or(user_library.filter(|_| import.library.is_none() && !is_driver_symbol))
    };
    if bundled.is_empty() {
        return Ok(());
    }
    for import in node.module.iter().flat_map(|module| module.imports()) {
        let defines =
            |node: &Node| node.module.as_ref().is_some_and(|module| module.exports(&import.name));
        if let Some(owner) =
            owner(import).filter(|owner| contents.name_of(owner).is_some() && !defines(owner))
            && let Some(path) = owner.path()
            && !graph.nodes.iter().any(defines)
        {
            let message =
                format!("{} needs {}, which {} lacks", node.name, import.name, path.display());
            return Err(Error::new(ErrorKind::Load, message)
                .with_help(owner.cuda.map(|_| OTHER_TOOLKIT.to_owned())));
        }
    }
    Ok(())
}
