//! Warns about libraries that a program may need and that its bundle lacks.

use cudascout_base::{Error, Os, Result, Via};
use cudascout_binary::Loader;
use cudascout_binary::graph::{Graph, Node, Resolver};
use cudascout_catalog::Entry;
use cudascout_inspect::is_part_of_windows;

use super::Contents;
use crate::mentions;
use crate::resolver::BundleResolver;

/// Returns the warnings for the file at the root of `graph`. On Linux, a dependency that cannot be
/// found is an error, because there is no way to tell which CUDA libraries it needs.
pub fn about(
    graph: &Graph,
    contents: &Contents,
    resolver: &BundleResolver<'_>,
) -> Result<Vec<String>> {
    let (program, loader) = (&graph.nodes[0], Loader::new(resolver.system()));
    // When bundling for another platform, its system libraries are not on this machine, so nothing
    // can be said about them.
    let is_system_library = |name: &str| loader.fallback_candidates(name).next().is_some();
    let is_unbundled_third_party = |node: &&Node| match contents.platform.os() {
        _ if !contents.others.contains(&node.name) || contents.name_of(node).is_some() => false,
        Os::Windows => {
            !is_part_of_windows(resolver.system(), &node.name)
                && node.chosen.as_ref().is_none_or(|file| file.via != Via::System32)
        }
        _ => {
            !resolver.system().is_cross()
                && is_system_library("libc.so.6")
                && !is_system_library(&node.name)
        }
    };
    let mut warnings = Vec::new();
    for node in graph.nodes.iter().filter(is_unbundled_third_party) {
        let asker = graph.parent_of(node);
        let needs = format!("{} needs {}", asker.name, node.name);
        match node.path() {
            _ if asker.cuda.is_some() => {}
            Some(path) => warnings.push(format!(
                "{needs}, which is neither a CUDA library nor a system library; to bundle it, add `--with {}`",
                path.display()
            )),
            None if contents.platform.os() == Os::Windows => {
                warnings.push(format!("{needs}, which was not found; unless it is part of Windows, add it with `--with PATH`"))
            }
            None => {
                return Err(Error::not_found(format!("{needs}, which was not found")).with_help(
                    "to bundle it, name it with `--with PATH`; otherwise put its folder on LD_LIBRARY_PATH".to_owned(),
                ));
            }
        }
    }
    let is_handled = |entry: &Entry| {
        resolver.inputs.without.contains(entry)
            || graph.nodes.iter().any(|node| node.cuda.is_some_and(|name| name.entry == *entry))
            || contents.libraries.values().any(|library| library.entry == Some(*entry))
    };
    let mentioned = program.path().map(mentions::in_file).unwrap_or_default();
    let opened = mentioned.into_iter().filter(|entry| !is_handled(entry));
    let opened = opened.map(|entry| mentions::warning(&program.name, entry));
    Ok(warnings.into_iter().chain(opened).collect())
}
