//! What a program may need that its bundle does not hold.

use cudascout_base::{Error, Os, Result, Via};
use cudascout_binary::graph::{Graph, Node, Resolver};
use cudascout_binary::{Binary, Loader};
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};
use cudascout_doctor::is_part_of_windows;

use super::Contents;
use crate::supply::Supply;

/// The warnings for the file at the root of `graph`. A library that is nowhere is an error, since
/// what CUDA it needs cannot be told.
pub fn about(graph: &Graph, contents: &Contents, supply: &Supply<'_>) -> Result<Vec<String>> {
    let (program, loader) = (&graph.nodes[0], Loader::new(supply.system()));
    // For a program of another platform, the system's libraries are not here to be seen.
    let is_systems = |name: &str| loader.last_resorts(name).next().is_some();
    let is_private = |node: &&Node| match contents.platform.os() {
        _ if !contents.others.contains(&node.name) || contents.name_of(node).is_some() => false,
        Os::Windows => {
            !is_part_of_windows(supply.system(), &node.name)
                && node.winner.as_ref().is_none_or(|file| file.via != Via::System32)
        }
        _ => !supply.system().is_cross() && is_systems("libc.so.6") && !is_systems(&node.name),
    };
    let mut warnings = Vec::new();
    for node in graph.nodes.iter().filter(is_private) {
        let asker = graph.asker_of(node);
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
    let mentioned = mentioned_by(program).into_iter().filter(|entry| !is_settled(entry));
    let opened = mentioned.map(|entry| {
        format!(
            "{} mentions {entry}; if it opens that as it runs, add `--with {entry}`",
            program.name
        )
    });
    Ok(warnings.into_iter().chain(opened).collect())
}

/// The libraries whose file names, or functions such as `cublasCreate`, are among a file's strings.
/// A Rust program holds no name as a C string, and cudarc puts its names together as it runs.
fn mentioned_by(node: &Node) -> Vec<Entry> {
    let Some(binary) = node.path().and_then(|path| Binary::open(path).ok()) else {
        return Vec::new();
    };
    let words = [".so", "64_", "Create"].map(|part| binary.words_with(part));
    let is_mentioned = |entry: &Entry| {
        let signs = [format!("lib{entry}.so"), format!("{entry}64_"), format!("{entry}Create")];
        words.iter().zip(signs).any(|(words, sign)| words.iter().any(|word| word.contains(&sign)))
    };
    let libraries =
        catalog::entries().filter(|entry| entry.kind == Kind::Lib && entry.tie != Tie::Driver);
    libraries.filter(is_mentioned).collect()
}
