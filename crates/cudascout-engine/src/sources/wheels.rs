//! NVIDIA's wheels: a tree for each component up to CUDA 12, and one for each major since.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use cudascout_base::{Reason, Source, Step, System, Verdict, Via, files, vars};
use cudascout_catalog::{self as catalog, Kind};

use super::{Leads, Search};
use crate::packages::Packages;
use crate::site::{Layout, Row};

#[rustfmt::skip]
const WHEEL: &[Row] = &[
    (Kind::Lib, &["lib"], &["bin/{arch}", "bin", "lib"]),
    (Kind::Static, &["lib"], &["lib/{arch}", "lib"]),
    (Kind::Header, &["include", "include/cccl"], &["include", "include/cccl"]),
    (Kind::Tool, &["bin"], &["bin"]),
    (Kind::Bitcode, &["lib"], &["lib"]),
];

/// What the compiler's wheels add.
const NVVM: &[Row] = &[
    (Kind::Lib, &["lib64"], &["bin/{arch}", "bin"]),
    (Kind::Header, &["include"], &["include"]),
    (Kind::Tool, &["bin"], &["bin"]),
    (Kind::Bitcode, &["libdevice"], &["libdevice"]),
];

/// TensorRT's wheels have their libraries at the top.
const FLAT: &[Row] = &[(Kind::Lib, &[""], &[""])];

pub fn of_chosen_environment(search: &Search, found: &mut Leads) {
    if !is_incidental(search) {
        find(search, found);
    }
}

pub fn of_named_environment(search: &Search, found: &mut Leads) {
    if let (Some(_), Some(python)) = (&search.settings.python, &search.python().0) {
        for layout in
            python.sites.iter().filter_map(|(site, root)| layout(&search.system, site, root))
        {
            found.add(Source::Wheels, &python.via, layout);
        }
    }
}

pub fn of_python_on_path(search: &Search, found: &mut Leads) {
    if is_incidental(search) {
        find(search, found);
    }
}

fn is_incidental(search: &Search) -> bool {
    search.python().0.as_ref().is_some_and(|python| python.is_incidental)
}

pub fn find(search: &Search, found: &mut Leads) {
    let (python, trail) = search.python();
    found.trail.append(trail);
    python.iter().for_each(|python| {
        found.check_size(Source::Wheels, &python.prefix.join(super::VenvSettings::FILE))
    });
    let listed = search.python_path();
    let listed = listed.iter().map(|site| (site, site, &Via::Variable(vars::PYTHONPATH)));
    let own = python
        .iter()
        .flat_map(|python| python.sites.iter().map(|(site, prefix)| (site, prefix, &python.via)));
    for (site, root, via) in listed.chain(own) {
        match layout(&search.system, site, root) {
            Some(layout) => found.add(Source::Wheels, via, layout),
            None => {
                let reason = match site.join("nvidia").read_dir() {
                    Err(error) if !files::is_absence(&error) => Reason::Defect(error.into()),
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

/// The layout of the wheels in `site_packages`, if it has any.
pub fn layout(system: &System, site_packages: &Path, root: &Path) -> Option<Layout> {
    let mut layout = Layout { packages: Packages::wheels(site_packages), ..Layout::empty(root) };
    for tree in trees(site_packages) {
        add_tree(system, &mut layout, &tree);
    }
    (!layout.trees.is_empty()).then_some(layout)
}

/// The wheels that `folder` names: all in `site-packages` or its `nvidia`, or one tree of those.
pub fn around(system: &System, folder: &Path) -> Option<Layout> {
    let site_packages = site_packages_of(folder);
    match site_packages.filter(|site| site.join("nvidia") != folder) {
        Some(site_packages) => {
            let packages = Packages::wheels(site_packages);
            let mut layout = Layout { packages, ..Layout::empty(folder) };
            add_tree(system, &mut layout, folder);
            Some(layout)
        }
        None => {
            let site_packages = site_packages.or(are_in(folder).then_some(folder))?;
            layout(system, site_packages, folder)
        }
    }
}

/// Whether `folder` is one that NVIDIA's wheels were installed into.
pub fn are_in(folder: &Path) -> bool {
    let has_records =
        || files::names(folder, |name| name.ends_with(".dist-info")).is_ok_and(|r| !r.is_empty());
    let is_site = || folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    !trees(folder).is_empty() && (is_site() || has_records())
}

/// The `site-packages` that a path in one of NVIDIA's wheels is below.
pub fn site_packages_of(path: &Path) -> Option<&Path> {
    let is_top = |name: &str| {
        name == "nvidia"
            || own_folders().iter().any(|folder| folder.split('/').next() == Some(name))
    };
    let tops = path.ancestors().take(6).filter(|at| is_top(files::name_of(at)));
    tops.filter_map(Path::parent).find(|folder| are_in(folder))
}

fn own_folders() -> Vec<&'static str> {
    let mut folders: Vec<_> =
        catalog::components().filter_map(|component| component.wheel_folder).collect();
    folders.dedup();
    folders
}

fn trees(site_packages: &Path) -> Vec<PathBuf> {
    let nvidia = site_packages.join("nvidia");
    let names = files::names(&nvidia, |name| !name.starts_with(['_', '.'])).unwrap_or_default();
    let mut trees: Vec<_> = names.iter().map(|name| nvidia.join(name)).collect();
    let own = own_folders().into_iter().map(|folder| files::join(site_packages, folder));
    trees.extend(own.filter(|tree| tree.is_dir()));
    trees
}

fn add_tree(system: &System, layout: &mut Layout, tree: &Path) {
    let major = |name: &str| name.strip_prefix("cu")?.parse().ok();
    let cuda = major(files::name_of(tree));
    layout.add_tree(system, tree, WHEEL, cuda);
    match files::name_of(tree) {
        "tensorrt_libs" => layout.add_tree(system, tree, FLAT, cuda),
        // The multi-process libraries have a tree for each major within their own.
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
