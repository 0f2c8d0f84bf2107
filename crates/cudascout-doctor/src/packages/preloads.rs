//! Works out the libraries that `cudascout attach` preloads for packages that would not find them.

use std::path::{Path, PathBuf};

use cudascout_base::{distinct, files};
use cudascout_catalog::{Tie, WheelDiscovery, identify_library};
use cudascout_inspect::file_names::is_named_like_a_library;
use cudascout_install::{Attachment, Preload};

use crate::machine::Machine;
use crate::python::{Distribution, top_module};

/// Returns what to preload for each top-level module of a package. `unreachable` lists the
/// libraries that the package needs and the loader would not find.
pub fn for_package(
    machine: &Machine,
    package: &Distribution,
    unreachable: &[PathBuf],
) -> Vec<Preload> {
    if unreachable.is_empty() || finds_wheels_itself(package) {
        return Vec::new();
    }
    let mut libraries = Vec::new();
    for library in unreachable.iter().flat_map(|library| with_dependencies(machine, library)) {
        if !libraries.contains(&library) {
            libraries.push(library);
        }
    }
    let code =
        package.code_files().filter(|file| file.ends_with(".py") || is_named_like_a_library(file));
    let modules = distinct(code.map(top_module).filter(|module| !module.is_empty()));
    modules
        .into_iter()
        .map(|module| Preload { module: module.to_owned(), libraries: libraries.clone() })
        .collect()
}

/// Returns whether `cudascout attach` has already set the environment up to preload this library.
pub fn is_preloaded(machine: &Machine, library: &Path) -> bool {
    machine.survey.site_packages().iter().any(|site| Attachment::in_site(site).preloads(library))
}

/// Returns whether a package's Python code finds NVIDIA's wheels by itself.
///
/// For a package that the catalog does not list, the sign is a Python file that loads a library,
/// where that file or a JSON file beside it mentions `nvidia`.
pub fn finds_wheels_itself(package: &Distribution) -> bool {
    let read = |file: &str| files::read_text(&package.path_of(file)).unwrap_or_default();
    let loads_from_wheels = |file: &str| {
        let source = read(file);
        let mut json_files = package.code_files().filter(|other| {
            other.ends_with(".json") && Path::new(other).parent() == Path::new(file).parent()
        });
        ["CDLL", "LoadLibrary"].iter().any(|call| source.contains(call))
            && (source.contains("nvidia")
                || json_files.any(|json_file| read(json_file).contains("nvidia")))
    };
    package.requires("cuda-pathfinder")
        || match package.catalog_entry() {
            Some(known) => known.wheel_discovery == WheelDiscovery::Finds,
            None => {
                package.code_files().filter(|file| file.ends_with(".py")).any(loads_from_wheels)
            }
        }
}

/// Returns a library's dependencies in the selected toolkit, in load order, and then the library. A
/// library from another installation is returned alone, and must find its own dependencies.
fn with_dependencies(machine: &Machine, library: &Path) -> Vec<PathBuf> {
    let graph = || {
        let (toolkit, name) = (
            machine.survey.toolkit().ok()?,
            identify_library(files::name_of(library), machine.system.host().os())?,
        );
        toolkit
            .pick(name.entry)
            .filter(|found| found.path() == library)
            .and_then(|found| toolkit.graph(found.entry()).ok())
    };
    let Some(graph) = graph() else { return vec![library.to_owned()] };
    let nodes = graph
        .dependencies_first()
        .into_iter()
        .filter(|node| node.cuda.is_none_or(|name| name.entry.tie != Tie::Driver));
    nodes.filter_map(|node| node.path().map(Path::to_owned)).collect()
}
