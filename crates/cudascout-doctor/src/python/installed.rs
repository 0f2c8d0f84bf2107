//! Lists every package that Python would find: in `site-packages`, on `PYTHONPATH`, and through
//! `.pth` files.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Platform, Version, files};
use cudascout_engine::{AddedFolder, added_by_path_files};
use cudascout_inspect::file_names::{is_named_like_a_library, is_named_like_a_module};
use cudascout_wheel::marker_environment;
use pep508_rs::MarkerEnvironment;

use super::distribution::{Distribution, UnrecordedCode};

/// The most directory entries to visit in a folder of sources, which may also hold a data set.
const MAX_ENTRIES: usize = 50_000;

/// Returns the packages in `sites`, the folders of Python's import path in order. Of two packages
/// with the same name, only the first is returned.
pub fn installed(
    sites: &[PathBuf],
    platform: Platform,
    python: Option<Version>,
) -> Vec<Distribution> {
    let markers = Rc::new(marker_environment(platform, python));
    let added = Vec::from_iter(
        sites.iter().filter(|site| is_site_folder(site)).flat_map(|site| added_by_path_files(site)),
    );
    let others = added.iter().map(|added| &added.folder).filter(|folder| !sites.contains(folder));
    let folders = Vec::from_iter(sites.iter().chain(others));

    let mut all = Vec::<Distribution>::new();
    for folder in &folders {
        let mut packages = with_metadata(folder, &added, &markers);
        // NVIDIA's wheels share the `nvidia` namespace, so an earlier copy does not hide a later
        // one.
        packages.retain(|package| {
            package.is_cuda_component() || all.iter().all(|earlier| earlier.name != package.name)
        });
        all.extend(packages);
    }
    let position_of = |folder: &Path| folders.iter().position(|other| *other == folder);
    for folder in &folders {
        for loose in without_metadata(folder, &all, &markers) {
            match all.iter_mut().find(|known| known.name == loose.name) {
                Some(known) if position_of(folder) < position_of(&known.site) => *known = loose,
                Some(_) => {}
                None => all.push(loose),
            }
        }
    }
    all
}

/// Returns whether a folder is named `site-packages` or, as on Debian, `dist-packages`.
pub fn is_site_folder(folder: &Path) -> bool {
    folder.ends_with("site-packages") || folder.ends_with("dist-packages")
}

/// Returns the packages in `folder` that have a `.dist-info` or `.egg-info` folder.
fn with_metadata(
    folder: &Path,
    added: &[AddedFolder],
    markers: &Rc<MarkerEnvironment>,
) -> Vec<Distribution> {
    let is_metadata = |name: &str| {
        name.ends_with(".dist-info") || name.ends_with(".egg-info") || name == "EGG-INFO"
    };
    let read = |name: &String| {
        if name.ends_with(".dist-info") {
            let mut package = Distribution::of_dist_info(folder, name, markers)?;
            package.unrecorded_code = editable_code(&package, added);
            Some(package)
        } else {
            let (mut package, modules) = Distribution::of_egg_info(folder, name, markers)?;
            package.unrecorded_code =
                Some(code_in(folder, |top| modules.iter().any(|module| module == top)));
            Some(package)
        }
    };
    // If an upgrade has left the old metadata behind, the newer folder is used.
    let mut names = files::names(folder, is_metadata).unwrap_or_default();
    names.sort_by_cached_key(|name| {
        Reverse((
            name.ends_with(".dist-info"),
            folder.join(name).metadata().and_then(|it| it.modified()).ok(),
        ))
    });
    let mut packages = Vec::from_iter(names.iter().filter_map(read));
    packages.sort_by(|first, second| first.name.cmp(&second.name));
    packages.dedup_by(|older, newer| older.name == newer.name);
    packages
}

/// Finds the sources of an editable install, whose `RECORD` lists only a `.pth` file or setuptools'
/// finder module.
fn editable_code(package: &Distribution, added: &[AddedFolder]) -> Option<UnrecordedCode> {
    let at_top =
        Vec::from_iter(package.files().map(|file| file.path).filter(|path| !path.contains('/')));
    if !at_top.iter().any(|file| file.ends_with(".pth"))
        || package.files().any(|file| is_named_like_a_library(file.path))
    {
        return None;
    }
    let is_added_by_package =
        |added: &&AddedFolder| at_top.iter().any(|file| added.named_in == package.site.join(file));
    if let Some(added) = added
        .iter()
        .filter(is_added_by_package)
        .find(|added| !added.folder.starts_with(&package.site))
    {
        return Some(code_in(&added.folder, |_| true));
    }
    // The finder has a line such as `MAPPING: dict[str, str] = {'name': '/sources/name'}`.
    let finder = at_top
        .iter()
        .find(|file| file.starts_with("__editable__") && file.ends_with("_finder.py"))?;
    let source = files::read_text(&package.site.join(finder))?;
    let mapping = source.lines().find(|line| line.starts_with("MAPPING"))?;
    let modules =
        Vec::from_iter(mapping.split('\'').map(Path::new).filter(|path| path.is_absolute()));
    let root = modules.first()?.parent()?;
    Some(code_in(root, |top| modules.contains(&&*root.join(top))))
}

/// Returns the modules in `folder` that contain a shared library and belong to none of the `known`
/// packages. In `site-packages`, only extension modules at the top level are considered.
fn without_metadata(
    folder: &Path,
    known: &[Distribution],
    markers: &Rc<MarkerEnvironment>,
) -> Vec<Distribution> {
    let is_candidate = |name: &str| {
        is_named_like_a_module(name)
            || !is_site_folder(folder) && folder.join(name).join("__init__.py").exists()
    };
    let candidates = files::names(folder, is_candidate).unwrap_or_default();
    // A `.pth` file may add a folder within an installed package.
    let is_within_package =
        folder.ancestors().skip(1).any(is_site_folder) && !is_site_folder(folder);
    if candidates.is_empty() || is_within_package {
        return Vec::new();
    }
    let of_folder = known.iter().filter(|package| package.code_root() == folder);
    let claimed =
        HashSet::<&str>::from_iter(of_folder.flat_map(Distribution::code_files).map(top_module));
    let describe = |module: &str| {
        let mut package = Distribution::without_metadata(folder, module, markers)?;
        package.unrecorded_code = Some(code_in(folder, |top| top == module));
        (!package.libraries().is_empty()).then_some(package)
    };
    let mut modules = Vec::from_iter(candidates.iter().map(|name| top_module(name)));
    modules.dedup();
    modules.into_iter().filter(|module| !claimed.contains(module)).filter_map(describe).collect()
}

/// Returns the top-level module that a relative path belongs to: `torch` for `torch/lib/a.so`, and
/// `ops` for `ops.abi3.so`.
pub fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap_or(file)
}

/// Lists the Python files and libraries of the top-level modules in `root` that `wanted` accepts.
fn code_in(root: &Path, wanted: impl Fn(&str) -> bool) -> UnrecordedCode {
    let is_module =
        |name: &str| is_named_like_a_library(name) || root.join(name).join("__init__.py").exists();
    let mut pending =
        files::names(root, |name| wanted(top_module(name)) && is_module(name)).unwrap_or_default();
    let mut found = Vec::new();
    for _ in 0..MAX_ENTRIES {
        let Some(entry) = pending.pop() else { break };
        if entry.ends_with(".py") || is_named_like_a_library(&entry) {
            found.push(entry);
        } else if !entry.contains('.') && !entry.ends_with("__pycache__") {
            let names = fs::read_dir(files::join(root, &entry)).into_iter().flatten().flatten();
            pending.extend(
                names.filter_map(|below| Some(format!("{entry}/{}", below.file_name().to_str()?))),
            );
        }
    }
    found.sort();
    UnrecordedCode { root: root.to_owned(), files: found }
}
