//! Finding Visual Studio's compiler, which no environment variable points to outside a developer
//! shell.

use std::path::PathBuf;

use cudascout_base::System;

/// Returns `cl.exe` from `PATH`, or else from the newest Visual Studio.
pub fn compiler(system: &System) -> Option<PathBuf> {
    system.programs("cl").next().or_else(|| Some(installed(system)?.0))
}

/// Returns the folders that a developer shell would add to `PATH`, `INCLUDE` and `LIB`. Returns
/// none if `cl.exe` is on `PATH` already, as it is in such a shell.
pub fn developer_folders(system: &System) -> Vec<(&'static str, PathBuf)> {
    if system.programs("cl").next().is_some() {
        return Vec::new();
    }
    installed(system).map(|(_, folders)| folders).unwrap_or_default()
}

#[cfg(windows)]
fn installed(system: &System) -> Option<(PathBuf, Vec<(&'static str, PathBuf)>)> {
    let tool = find_msvc_tools::find_tool(&system.target().arch().to_string(), "cl.exe")?;
    let mut folders = Vec::new();
    for name in ["PATH", "INCLUDE", "LIB"] {
        // Each list ends with the entries that this process inherited. Those are dropped, as they
        // may point into another home.
        let (lists, inherited) = (
            tool.env().into_iter().filter(|(variable, _)| variable == name),
            system.search_path(name),
        );
        let listed = lists.flat_map(|(_, list)| std::env::split_paths(list));
        folders.extend(
            listed
                .filter(|folder| folder.is_absolute() && !inherited.contains(folder))
                .map(|folder| (name, folder)),
        );
    }
    Some((tool.path().to_owned(), folders))
}

#[cfg(not(windows))]
fn installed(_system: &System) -> Option<(PathBuf, Vec<(&'static str, PathBuf)>)> {
    None
}
