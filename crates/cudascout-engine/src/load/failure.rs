//! Why a library did not load. Windows never names the dependency that it missed.

use std::fmt::Display;
use std::path::Path;

use cudascout_base::{Error, ErrorKind, System, Version, files, process};
use cudascout_binary::graph::{Graph, Modules, SystemLoader};
use cudascout_catalog as catalog;

use super::os::Refusal;
use crate::select::Selection;

/// The error for a load that the system loader refused.
pub fn explain(selection: &Selection, library: &Path, refusal: Refusal) -> Error {
    let system = &selection.search.actual;
    let mut message = format!("cannot load {}: {refusal}", library.display());
    let mut trail = selection.trail.clone();
    let mut help = None;
    if let Some((dependant, leaf)) = missing_leaf(system, library) {
        message += &format!(" ({dependant} needs {leaf}, which was not found)");
        if let Some(name) = catalog::identify_library(&leaf, system.target().os()) {
            let other_major = name.cuda().filter(|major| Some(*major) != selection.anchor.major);
            help = match other_major {
                Some(major) => {
                    catalog::install_hint(name.entry, Some(Version::new(&[major])), false)
                }
                None => selection.install_hint(name.entry),
            };
            if let Err(miss) = selection.explain(name.entry) {
                trail = miss.trail().clone();
            }
        }
    }
    Error::new(ErrorKind::Load, message).with_trail(trail).with_help(help).caused_by(refusal)
}

/// The error for a dependency that must not be handed to the system loader.
pub fn unusable(dependant: &Path, dependency: &Path, problem: impl Display) -> Error {
    let (dependant, dependency) = (dependant.display(), dependency.display());
    Error::new(
        ErrorKind::Load,
        format!("cannot load {dependant}: it needs {dependency}, which {problem}"),
    )
}

/// The name of a library whose dependency, at any depth, is nowhere, and that dependency.
fn missing_leaf(system: &System, library: &Path) -> Option<(String, String)> {
    let (loaded, modules) = (process::loaded_modules(), Modules::default());
    // Windows maps its API sets to DLLs by itself.
    let is_present = |name: &str| {
        name.starts_with("api-ms-")
            || loaded.iter().any(|path| files::name_of(path).eq_ignore_ascii_case(name))
    };
    let nodes = Graph::of_file(library, &SystemLoader::new(system, &modules, &is_present)).nodes;
    let missing = nodes.iter().find(|node| node.winner.is_none() && !node.is_late)?;
    Some((nodes[missing.needed_by?].name.clone(), missing.name.clone()))
}
