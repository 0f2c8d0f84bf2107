//! Works out which kind of installation a path belongs to, and so which folders to search.

use std::io;
use std::path::Path;

use cudascout_base::{System, Via, files, storage};

use super::python::Python;
use super::{conda, hpc_sdk, managed, wheels, windows_cudnn};
use crate::site::Layout;

/// Subfolders that users often name in place of the toolkit's root. `*` matches any one folder
/// name.
const ROOT_SUBFOLDERS: &[&str] = &[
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

/// Returns the layouts (the folders to search) for `path`. The path may be a toolkit's root, a
/// Python or conda environment, or a file or folder inside one of these.
pub fn layouts_at(system: &System, path: &Path) -> io::Result<Vec<Layout>> {
    let path = system.openable_path(path.to_owned());
    let folder = if path.metadata()?.is_dir() { &path } else { path.parent().unwrap_or(&path) };
    // Looking up `.` in the folder fails if the user lacks permission to enter it.
    folder.join(".").metadata()?;
    // `/lib` and `/bin` are symlinks into `/usr`, so resolve them to get `/usr` as the root.
    let is_top = root_of(folder) == system.under_sysroot("/");
    let folder = &if is_top { system.real_path(folder)? } else { folder.to_owned() };
    let root = root_of(folder);

    if storage::home_at(root).is_some() {
        return Ok(Vec::new());
    }
    if let Some(layout) = managed::layout_at(system, root) {
        return Ok(vec![layout]);
    }
    if let Some(layouts) = hpc_sdk::layouts_at(system, root) {
        return Ok(layouts);
    }
    let mut layouts = Vec::new();
    if super::VenvSettings::exist_in(root) || super::is_conda_environment(root) {
        let python = Python::in_prefix(system, root, Via::Caller);
        layouts.extend(
            python.own_package_folders().filter_map(|site| wheels::layout(system, site, root)),
        );
    } else if let Some(layout) = wheels::layout_at(system, root) {
        return Ok(vec![layout]);
    }
    let mut layout = conda::layout_at(system, root)
        .or_else(|| windows_cudnn::layout_at(system, root))
        .unwrap_or_else(|| Layout::of_root(system, root));
    layout.prefer_libraries_in(folder);
    // A conda environment may hold both conda's CUDA packages and pip's wheels. A user who names its
    // `lib` or `bin` folder means conda's, so those come first.
    layouts.insert(0, layout);
    Ok(layouts)
}

/// Returns the layouts of the installation that a library belongs to. For a library from a wheel,
/// that includes all the wheels in the same `site-packages`.
pub fn layouts_around_library(system: &System, library: &Path) -> Vec<Layout> {
    let site_packages = wheels::site_packages_of(library);
    match site_packages.and_then(|site| wheels::layout(system, site, site)) {
        Some(wheels) => vec![wheels],
        None => layouts_at(system, library).unwrap_or_default(),
    }
}

/// Returns the toolkit root that `folder` is in: `/opt/cuda` for `/opt/cuda/lib64`.
fn root_of(folder: &Path) -> &Path {
    let root_above = |subfolder: &&str| {
        subfolder.rsplit('/').try_fold(folder, |at, name| {
            at.parent().filter(|_| name == "*" || files::name_of(at) == name)
        })
    };
    let root = ROOT_SUBFOLDERS.iter().find_map(root_above).unwrap_or(folder);
    // On Debian the root is `/usr`. These two folders hold only a part of the toolkit.
    let is_debian = root.ends_with("usr/lib/nvidia-cuda-toolkit")
        || root.ends_with("usr/lib/cuda") && !root.join("bin/nvcc").exists();
    if is_debian { root.ancestors().nth(2).unwrap_or(root) } else { root }
}
