//! Visual Studio's compiler. Outside a developer shell, no variable leads to it.

use std::path::PathBuf;

use cudascout_base::System;

/// `cl.exe`, from `PATH` or else from the newest Visual Studio.
pub fn compiler(system: &System) -> Option<PathBuf> {
    system.programs("cl").next().or_else(|| Some(installed(system)?.0))
}

/// What a developer shell would add to `PATH`, `INCLUDE` and `LIB`. Within one, that is nothing.
pub fn developer_folders(system: &System) -> Vec<(&'static str, PathBuf)> {
    let studio = system.programs("cl").next().is_none().then(|| installed(system));
    studio.flatten().map(|(_, folders)| folders).unwrap_or_default()
}

#[cfg(windows)]
fn installed(system: &System) -> Option<(PathBuf, Vec<(&'static str, PathBuf)>)> {
    let tool = find_msvc_tools::find_tool(&system.target().arch().to_string(), "cl.exe")?;
    let mut folders = Vec::new();
    for name in ["PATH", "INCLUDE", "LIB"] {
        // Each list goes on with what this process has, which may be another home's.
        let (lists, inherited) =
            (tool.env().into_iter().filter(|(its, _)| its == name), system.search_path(name));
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
