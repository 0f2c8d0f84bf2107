//! What a program may need that its bundle does not hold.

use cudascout_base::{Error, Os, Result, Via};
use cudascout_binary::Loader;
use cudascout_binary::graph::{Graph, Node, Resolver};
use cudascout_catalog::Entry;
use cudascout_inspect::is_part_of_windows;

use super::Contents;
use crate::mentions;
use crate::supply::Supply;

/// The warnings for the file at the root of `graph`. A library that is nowhere is an error, since
/// what CUDA it needs cannot be told.
pub fn about(graph: &Graph, contents: &Contents, supply: &Supply<'_>) -> Result<Vec<String>> {
    let (program, loader) = (&graph.nodes[0], Loader::new(supply.system()));
    // For a program of another platform, the system's libraries are not here to be seen.
    let is_systems = |name: &str| loader.fallback_candidates(name).next().is_some();
    let is_private = |node: &&Node| match contents.platform.os() {
        _ if !contents.others.contains(&node.name) || contents.name_of(node).is_some() => false,
        Os::Windows => {
            !is_part_of_windows(supply.system(), &node.name)
                && node.chosen.as_ref().is_none_or(|file| file.via != Via::System32)
        }
        _ => !supply.system().is_cross() && is_systems("libc.so.6") && !is_systems(&node.name),
    };
    let mut warnings = Vec::new();
    for node in graph.nodes.iter().filter(is_private) {
        let asker = graph.parent_of(node);
        let needs = format!("{} needs {}", asker.name, node.name);
        match node.path() {
            _ if asker.cuda.is_some() => {}
            Some(path) => warnings.push(format!(
                "{needs}, which is neither CUDA's nor the system's; to take it along, add `--with {}`",
                path.display()
            )),
            None if contents.platform.os() == Os::Windows => {
                warnings.push(format!("{needs}, which was not found; unless it is part of Windows, add it with `--with PATH`"))
            }
            None => {
                return Err(Error::not_found(format!("{needs}, which was not found")).with_help(
                    "to take it along, name it with `--with PATH`; else put its folder on LD_LIBRARY_PATH".to_owned(),
                ));
            }
        }
    }
    let is_settled = |entry: &Entry| {
        supply.inputs.without.contains(entry)
            || graph.nodes.iter().any(|node| node.cuda.is_some_and(|name| name.entry == *entry))
            || contents.libraries.values().any(|library| library.entry == Some(*entry))
    };
    let mentioned = program.path().map(mentions::in_file).unwrap_or_default();
    let opened = mentioned.into_iter().filter(|entry| !is_settled(entry));
    let opened = opened.map(|entry| mentions::warning(&program.name, entry));
    Ok(warnings.into_iter().chain(opened).collect())
}
