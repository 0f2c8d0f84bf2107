//! A library of the right name may still be older than the one that a file was linked to.

use cudascout_base::{Error, ErrorKind, Os, Result};
use cudascout_binary::Import;
use cudascout_binary::graph::{Graph, Need, Node, owner_of};

use super::Contents;
use crate::supply::OTHER_TOOLKIT;

/// Fails if one of the bundle's libraries lacks a symbol that `node` needs of it.
pub fn check(contents: &Contents, graph: &Graph, node: &Node) -> Result<()> {
    let linked = node.needs.iter().filter(|(need, _)| matches!(need, Need::Linked(_)));
    let bundled = linked
        .map(|(_, index)| &graph.nodes[*index])
        .filter(|needed| contents.name_of(needed).is_some());
    // A component's libraries come as one package, and reading their symbols is slow.
    let component = |node: &Node| node.cuda.map(|name| name.entry.component.name);
    let bundled: Vec<_> = bundled
        .filter(|needed| node.cuda.is_none() || component(needed) != component(node))
        .collect();
    // A library may get symbols from whatever loads it, so only a program's must all be defined. A
    // missing symbol that names no library is put down to the user's own library.
    let is_whole =
        contents.platform.os() == Os::Linux && graph.nodes.iter().all(|node| node.module.is_some());
    let is_program = node.needed_by.is_none() && contents.name_of(node).is_none();
    let users =
        bundled.iter().copied().find(|needed| is_whole && is_program && needed.cuda.is_none());
    let owner = |import: &Import| {
        let names = graph.nodes.iter().map(|node| (&*node.name, node.cuda));
        let is_drivers = ["cu", "nvml"].iter().any(|start| import.name.starts_with(start));
        owner_of(import, names)
            .map(|index| &graph.nodes[index])
            .or(users.filter(|_| import.library.is_none() && !is_drivers))
    };
    for import in
        node.module.iter().filter(|_| !bundled.is_empty()).flat_map(|module| module.imports())
    {
        let defines =
            |node: &Node| node.module.as_ref().is_some_and(|module| module.exports(&import.name));
        if let Some(owner) =
            owner(import).filter(|owner| contents.name_of(owner).is_some() && !defines(owner))
            && let Some(path) = owner.path().filter(|_| !graph.nodes.iter().any(defines))
        {
            let message =
                format!("{} needs {}, which {} lacks", node.name, import.name, path.display());
            return Err(Error::new(ErrorKind::Load, message)
                .with_help(owner.cuda.map(|_| OTHER_TOOLKIT.to_owned())));
        }
    }
    Ok(())
}
