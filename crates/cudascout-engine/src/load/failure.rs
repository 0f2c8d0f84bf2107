//! Builds the error for a library that failed to load. The missing dependency is worked out here,
//! since Windows' loader never names it.

use std::fmt::Display;
use std::path::Path;

use cudascout_base::{Error, ErrorKind, System, Version, files, process};
use cudascout_binary::graph::{Graph, Modules, SystemLoader};
use cudascout_catalog as catalog;

use super::os::LoaderError;
use crate::select::Selection;

/// Builds the error for a library that the system loader failed to load. If a dependency is
/// missing, the error names it and says how to install it.
pub fn explain(selection: &Selection, library: &Path, loader_error: LoaderError) -> Error {
    let system = &selection.search.actual;
    let mut message = format!("cannot load {}: {loader_error}", library.display());
    let mut trail = selection.trail.clone();
    let mut help = None;
    if let Some((dependant, dependency)) = missing_dependency(system, library) {
        message += &format!(" ({dependant} needs {dependency}, which was not found)");
        if let Some(name) = catalog::identify_library(&dependency, system.target().os()) {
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
    Error::new(ErrorKind::Load, message).with_trail(trail).with_help(help).caused_by(loader_error)
}

/// Builds the error for a dependency that is unsafe to load, such as a truncated file.
pub fn unusable(dependant: &Path, dependency: &Path, problem: impl Display) -> Error {
    let (dependant, dependency) = (dependant.display(), dependency.display());
    Error::new(
        ErrorKind::Load,
        format!("cannot load {dependant}: it needs {dependency}, which {problem}"),
    )
}

/// Finds a direct or indirect dependency of `library` that is not on the machine. Returns the name
/// of the library that needs it, and the dependency's name.
fn missing_dependency(system: &System, library: &Path) -> Option<(String, String)> {
    let (loaded, modules) = (process::loaded_modules(), Modules::default());
    // Windows resolves API sets (`api-ms-*`) internally, so they need no file.
    let is_present = |name: &str| {
        name.starts_with("api-ms-")
            || loaded.iter().any(|path| files::name_of(path).eq_ignore_ascii_case(name))
    };
    let nodes = Graph::of_file(library, &SystemLoader::new(system, &modules, &is_present)).nodes;
    let missing = nodes.iter().find(|node| node.chosen.is_none() && !node.is_lazy)?;
    Some((nodes[missing.needed_by?].name.clone(), missing.name.clone()))
}
