//! The libraries that `attach` loads for the packages which would not find them.

use std::path::{Path, PathBuf};

use cudascout_base::{distinct, files};
use cudascout_catalog::{Reach, Tie, identify_library};
use cudascout_inspect::file_names::is_named_like_a_library;
use cudascout_install::{Attachment, Preload};

use crate::machine::Machine;
use crate::python::Distribution;

/// What to load for each module of a package, given the libraries that are out of its reach.
pub fn for_package(
    machine: &Machine,
    package: &Distribution,
    out_of_reach: &[PathBuf],
) -> Vec<Preload> {
    if out_of_reach.is_empty() || finds_its_own(package) {
        return Vec::new();
    }
    let mut libraries = Vec::new();
    for library in out_of_reach.iter().flat_map(|library| with_dependencies(machine, library)) {
        if !libraries.contains(&library) {
            libraries.push(library);
        }
    }
    let code =
        package.code_files().filter(|file| file.ends_with(".py") || is_named_like_a_library(file));
    let modules = distinct(
        code.filter_map(|file| file.split(['/', '.']).next().filter(|name| !name.is_empty())),
    );
    modules
        .into_iter()
        .map(|module| Preload { module: module.to_owned(), libraries: libraries.clone() })
        .collect()
}

/// Whether the environment is attached, and loads this library for the package that needs it.
pub fn is_preloaded(machine: &Machine, library: &Path) -> bool {
    machine.survey.site_packages().iter().any(|site| Attachment::in_site(site).preloads(library))
}

/// Of a package that our table lacks, the sign is Python code that loads a library, where that code or a list
/// beside it names NVIDIA's wheels.
pub fn finds_its_own(package: &Distribution) -> bool {
    let read = |file: &str| files::read_text(&package.path_of(file)).unwrap_or_default();
    let loads_from_wheels = |file: &str| {
        let source = read(file);
        let mut lists = package.code_files().filter(|other| {
            other.ends_with(".json") && Path::new(other).parent() == Path::new(file).parent()
        });
        ["CDLL", "LoadLibrary"].iter().any(|call| source.contains(call))
            && (source.contains("nvidia") || lists.any(|list| read(list).contains("nvidia")))
    };
    package.requires("cuda-pathfinder")
        || match package.known() {
            Some(known) => known.reach == Reach::Finds,
            None => {
                package.code_files().filter(|file| file.ends_with(".py")).any(loads_from_wheels)
            }
        }
}

/// The library, after all that it needs of the selected toolkit. One from elsewhere must find its own.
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
