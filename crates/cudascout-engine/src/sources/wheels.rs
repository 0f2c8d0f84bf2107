//! Finds CUDA in NVIDIA's wheels. Up to CUDA 12 each component has its own folder, such as
//! `nvidia/cublas`. From CUDA 13 on, all share one folder for the major, such as `nvidia/cu13`.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use cudascout_base::{Reason, Source, Step, System, Verdict, Via, files, vars};
use cudascout_catalog::{self as catalog, Kind};

use super::{Search, SourceResults};
use crate::packages::Packages;
use crate::site::{FolderPatterns, Layout};

#[rustfmt::skip]
const WHEEL: &[FolderPatterns] = &[
    (Kind::Lib, &["lib"], &["bin/{arch}", "bin", "lib"]),
    (Kind::Static, &["lib"], &["lib/{arch}", "lib"]),
    (Kind::Header, &["include", "include/cccl"], &["include", "include/cccl"]),
    (Kind::Tool, &["bin"], &["bin"]),
    (Kind::Bitcode, &["lib"], &["lib"]),
];

/// The folders to search below `nvvm`, which the compiler's wheels add.
const NVVM: &[FolderPatterns] = &[
    (Kind::Lib, &["lib64"], &["bin/{arch}", "bin"]),
    (Kind::Header, &["include"], &["include"]),
    (Kind::Tool, &["bin"], &["bin"]),
    (Kind::Bitcode, &["libdevice"], &["libdevice"]),
];

/// The folder to search in TensorRT's wheels, which have their libraries at the top level.
const FLAT: &[FolderPatterns] = &[(Kind::Lib, &[""], &[""])];

/// Searches the Python environment's wheels, unless that Python was only found on `PATH`.
pub fn of_chosen_environment(search: &Search, found: &mut SourceResults) {
    if !is_only_on_path(search) {
        find(search, found);
    }
}

/// Searches the Python environment's wheels, if an option, a variable of cudascout or the project
/// file names that environment.
pub fn of_named_environment(search: &Search, found: &mut SourceResults) {
    if let (Some(_), Some(python)) = (&search.settings.python, &search.python().0) {
        for layout in python
            .package_folders
            .iter()
            .filter_map(|(site, root)| layout(&search.system, site, root))
        {
            found.add(Source::Wheels, &python.via, layout);
        }
    }
}

/// Searches the Python environment's wheels, if that Python was only found on `PATH`.
pub fn of_python_on_path(search: &Search, found: &mut SourceResults) {
    if is_only_on_path(search) {
        find(search, found);
    }
}

fn is_only_on_path(search: &Search) -> bool {
    search.python().0.as_ref().is_some_and(|python| python.is_only_on_path)
}

pub fn find(search: &Search, found: &mut SourceResults) {
    let (python, trail) = search.python();
    found.trail.append(trail);
    if let Some(python) = python {
        found.check_size(Source::Wheels, &python.prefix.join(super::VenvSettings::FILE));
    }
    let listed = search.python_path();
    let listed = listed.iter().map(|site| (site, site, &Via::Variable(vars::PYTHONPATH)));
    let own = python.iter().flat_map(|python| {
        python.package_folders.iter().map(|(site, prefix)| (site, prefix, &python.via))
    });
    for (site, root, via) in listed.chain(own) {
        match layout(&search.system, site, root) {
            Some(layout) => found.add(Source::Wheels, via, layout),
            None => {
                let reason = match site.join("nvidia").read_dir() {
                    Err(error) if !files::is_not_found(&error) => Reason::Defect(error.into()),
                    _ => Reason::NoWheels,
                };
                found.trail.push(Step::new(Verdict::Empty, Source::Wheels, reason).at(site));
            }
        }
    }
    if python.is_none() {
        found.note_empty(Source::Wheels, Reason::NoPython);
    }
    if found.sites.len() > 1 {
        found.sites.sort_by_key(|site| Reverse(site.core_majors().first().copied()));
    }
}

/// Returns the layout of NVIDIA's wheels in `site_packages`, if it has any.
pub fn layout(system: &System, site_packages: &Path, root: &Path) -> Option<Layout> {
    let mut layout = Layout { packages: Packages::wheels(site_packages), ..Layout::empty(root) };
    for tree in trees(site_packages) {
        add_tree(system, &mut layout, &tree);
    }
    (!layout.trees.is_empty()).then_some(layout)
}

/// Returns the layout of the wheels that `folder` refers to. `site-packages` and its `nvidia`
/// folder mean all wheels, and a folder such as `nvidia/cublas` means only itself.
pub fn layout_at(system: &System, folder: &Path) -> Option<Layout> {
    let site_packages = site_packages_of(folder);
    match site_packages.filter(|site| site.join("nvidia") != folder) {
        Some(site_packages) => {
            let packages = Packages::wheels(site_packages);
            let mut layout = Layout { packages, ..Layout::empty(folder) };
            add_tree(system, &mut layout, folder);
            Some(layout)
        }
        None => {
            let site_packages = site_packages.or(are_installed_in(folder).then_some(folder))?;
            layout(system, site_packages, folder)
        }
    }
}

/// Returns whether NVIDIA's wheels are installed in `folder`, as in a `site-packages`.
pub fn are_installed_in(folder: &Path) -> bool {
    let has_records =
        || files::names(folder, |name| name.ends_with(".dist-info")).is_ok_and(|r| !r.is_empty());
    let is_site = || folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    !trees(folder).is_empty() && (is_site() || has_records())
}

/// Returns the `site-packages` folder above a path inside one of NVIDIA's wheels.
pub fn site_packages_of(path: &Path) -> Option<&Path> {
    let is_top = |name: &str| {
        name == "nvidia"
            || folders_outside_nvidia().iter().any(|folder| folder.split('/').next() == Some(name))
    };
    let tops = path.ancestors().take(6).filter(|at| is_top(files::name_of(at)));
    tops.filter_map(Path::parent).find(|folder| are_installed_in(folder))
}

/// Returns the folders of the wheels that install outside `nvidia`, such as `cutensor`.
fn folders_outside_nvidia() -> Vec<&'static str> {
    let mut folders: Vec<_> =
        catalog::components().filter_map(|component| component.wheel_folder).collect();
    folders.dedup();
    folders
}

/// Returns the top folder of each of NVIDIA's wheels in `site_packages`, such as `nvidia/cublas`.
fn trees(site_packages: &Path) -> Vec<PathBuf> {
    let nvidia = site_packages.join("nvidia");
    let names = files::names(&nvidia, |name| !name.starts_with(['_', '.'])).unwrap_or_default();
    let mut trees: Vec<_> = names.iter().map(|name| nvidia.join(name)).collect();
    let own = folders_outside_nvidia().into_iter().map(|folder| files::join(site_packages, folder));
    trees.extend(own.filter(|tree| tree.is_dir()));
    trees
}

fn add_tree(system: &System, layout: &mut Layout, tree: &Path) {
    let major = |name: &str| name.strip_prefix("cu")?.parse().ok();
    let cuda = major(files::name_of(tree));
    layout.add_tree(system, tree, WHEEL, cuda);
    match files::name_of(tree) {
        "tensorrt_libs" => layout.add_tree(system, tree, FLAT, cuda),
        // The multi-process libraries have a subfolder for each CUDA major, as in
        // `nvidia/cublasmp/cu13`.
        name if name.ends_with("mp") => {
            for name in files::names(tree, |name| major(name).is_some()).unwrap_or_default() {
                layout.add_tree(system, &tree.join(&name), WHEEL, major(&name));
            }
        }
        name if cuda.is_some() || name == "cuda_nvcc" => {
            layout.add_tree(system, &tree.join("nvvm"), NVVM, cuda);
        }
        _ => {}
    }
}
