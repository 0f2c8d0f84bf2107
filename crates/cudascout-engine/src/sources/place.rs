//! What a path means, when someone says that CUDA is there.

use std::io;
use std::path::Path;

use cudascout_base::{System, Via, files, storage};

use super::python::Python;
use super::{conda, hpc_sdk, managed, well_known, wheels};
use crate::site::Layout;

/// Folders inside a root that people name in its place. `*` is any one name.
const INSIDE_A_ROOT: &[&str] = &[
    "targets/*/lib",
    "targets/*/include",
    "targets/*/bin",
    "targets/*",
    "extras/CUPTI/lib64",
    "nvvm/lib64",
    "nvvm/bin",
    "lib/x86_64-linux-gnu",
    "lib/aarch64-linux-gnu",
    "lib/x64",
    "lib/arm64",
    "bin/x64",
    "bin/x86_64",
    "bin/arm64",
    "lib64",
    "lib",
    "bin",
    "Scripts",
    "include",
];

/// The layouts at `path`: a root, a folder or a file in one, or an environment of any sort.
pub fn layouts_at(system: &System, path: &Path) -> io::Result<Vec<Layout>> {
    let path = system.reachable(path.to_owned());
    let folder = if path.metadata()?.is_dir() { &path } else { path.parent().unwrap_or(&path) };
    // Fails if the folder cannot be entered.
    folder.join(".").metadata()?;
    // `/lib` and `/bin` are links into `/usr`, which is the root.
    let is_top = root_of(folder) == system.rooted("/");
    let folder = &if is_top { system.real_path(folder)? } else { folder.to_owned() };
    let root = root_of(folder);

    if storage::home_at(root).is_some() {
        return Ok(Vec::new());
    }
    if let Some(layout) = managed::around(system, root) {
        return Ok(vec![layout]);
    }
    if let Some(layouts) = hpc_sdk::around(system, root) {
        return Ok(layouts);
    }
    let mut layouts = Vec::new();
    if super::VenvSettings::are_in(root) || super::is_conda_environment(root) {
        let python = Python::in_prefix(system, root, Via::Caller);
        layouts.extend(python.own_sites().filter_map(|site| wheels::layout(system, site, root)));
    } else if let Some(layout) = wheels::around(system, root) {
        return Ok(vec![layout]);
    }
    let mut layout = conda::around(system, root)
        .or_else(|| well_known::windows_cudnn(system, root))
        .unwrap_or_else(|| Layout::of_root(system, root));
    layout.prefer_libraries_in(folder);
    // A path into an environment means its own files, before the wheels in it.
    layouts.insert(0, layout);
    Ok(layouts)
}

/// The layouts that a library belongs to, with the wheels beside it if it is from one.
pub fn layouts_around_library(system: &System, library: &Path) -> Vec<Layout> {
    let site_packages = wheels::site_packages_of(library);
    match site_packages.and_then(|site| wheels::layout(system, site, site)) {
        Some(wheels) => vec![wheels],
        None => layouts_at(system, library).unwrap_or_default(),
    }
}

fn root_of(folder: &Path) -> &Path {
    let above = |inside: &&str| {
        inside.rsplit('/').try_fold(folder, |at, name| {
            at.parent().filter(|_| name == "*" || files::name_of(at) == name)
        })
    };
    let root = INSIDE_A_ROOT.iter().find_map(above).unwrap_or(folder);
    // Debian spreads its toolkit over `/usr`; these two hold only a part of it.
    let is_debian = root.ends_with("usr/lib/nvidia-cuda-toolkit")
        || root.ends_with("usr/lib/cuda") && !root.join("bin/nvcc").exists();
    root.ancestors().nth(2).filter(|_| is_debian).unwrap_or(root)
}
