//! Why a library did not load. Windows never names the dependency that it missed.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use cudascout_base::prelude::*;
use cudascout_base::{Error, ErrorKind, Version, files, process};
use cudascout_binary::{Binary, Loader, search_folders};
use cudascout_catalog as catalog;

use crate::select::Selection;

/// The error for a load that the system loader refused with `words`.
pub fn explain(selection: &Selection, library: &Path, words: &str) -> Error {
    let system = &selection.search.system;
    let mut message = format!("cannot load {}: {words}", library.display());
    let mut trail = selection.trail.clone();
    let mut help = None;
    if let Some((dependant, leaf)) = missing_leaf(&Loader::new(system), library) {
        message += &format!(" ({} needs {leaf}, which was not found)", files::name_of(&dependant));
        if let Some(name) = catalog::identify_library(&leaf, system.target().os()) {
            let other_major = name.cuda().filter(|major| Some(*major) != selection.anchor.major);
            let release =
                other_major.map(|major| Version::new(&[major])).or(selection.anchor.cuda());
            help = catalog::install_hint(name.entry, release);
            if let Err(miss) = selection.explain(name.entry) {
                trail = miss.trail().clone();
            }
        }
    }
    Error::new(ErrorKind::Load, message).with_trail(trail).with_help(help)
}

/// The error for a dependency that must not be handed to the system loader.
pub fn unusable(dependant: &Path, dependency: &Path, problem: impl Display) -> Error {
    let (dependant, dependency) = (dependant.display(), dependency.display());
    Error::new(
        ErrorKind::Load,
        format!("cannot load {dependant}: it needs {dependency}, which {problem}"),
    )
}

/// The first dependency, at any depth, that is nowhere, and the library that needs it.
fn missing_leaf(loader: &Loader<'_>, library: &Path) -> Option<(PathBuf, String)> {
    let loaded = process::loaded_modules();
    let mut settled: Vec<_> =
        loaded.iter().map(|path| files::name_of(path).to_lowercase()).collect();
    let mut pending = vec![library.to_owned()];
    while let Some(dependant) = pending.pop() {
        let Ok(links) = Binary::open(&dependant).and_then(|binary| binary.links()) else {
            continue;
        };
        let own = links.runpath.as_ref().or(links.rpath.as_ref());
        let mut folders = own.map(|list| search_folders(list, &dependant)).unwrap_or_default();
        folders.extend(dependant.parent().filter(|_| cfg!(windows)).map(Path::to_owned));
        for name in links.needed {
            // Windows maps its API sets to DLLs by itself.
            if settled.contains(&name.to_lowercase()) || name.starts_with("api-ms-") {
                continue;
            }
            settled.push(name.to_lowercase());
            let nearby = folders.iter().map(|folder| folder.join(&name)).find(|path| path.exists());
            match nearby.or_else(|| Some(loader.resolve(&name)?.path)) {
                Some(path) => pending.push(path),
                None => return Some((dependant, name)),
            }
        }
    }
    None
}
