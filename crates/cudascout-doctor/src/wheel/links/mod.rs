//! Whether each library that a wheel's files link would be found after `pip install`.

mod faults;
mod unlinked;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;

use cudascout_base::{Os, Platform, files};
use cudascout_inspect::torch::is_torch_library;
use cudascout_inspect::{
    WheelBinaries, WheelBinary, cuda_names, is_on_every_linux, is_part_of_driver,
    is_part_of_windows,
};

use super::declared::Declared;
use crate::finding::Finding;
use crate::machine::Machine;
use crate::packages::finds_wheels_itself;
use crate::python::{Distribution, Startup};
use crate::severity::Severity;

/// What Python code calls to load a library by its path.
const LOADING_CALLS: [&str; 4] = ["CDLL", "LoadLibrary", "load_library", "add_dll_directory"];

/// A model of the loader, in an environment that has the wheel and its requirements alone.
pub struct Links<'a> {
    machine: &'a Machine,
    startup: &'a Startup,
    binaries: &'a WheelBinaries,
    /// The binaries less the builds for other CUDA releases.
    used: &'a [&'a WheelBinary],
    declared: &'a Declared,
    platform: Platform,
    /// The wheel's Python code looks for NVIDIA's wheels itself.
    finds_cuda: bool,
    /// The text of the wheel's Python files that load libraries by their paths.
    loading_sources: Vec<String>,
    /// PyTorch may be imported before the extensions are, and has then loaded its libraries.
    torch_loads_first: bool,
}

/// The result of [`Links::check`].
pub struct LinkReport {
    /// Each library from outside the wheel, with the requirement that brings it.
    pub libraries: BTreeMap<String, Option<String>>,
    /// The wheel's files that must load for it to be of any use.
    pub essential: BTreeSet<PathBuf>,
    pub findings: Vec<Finding>,
}

/// What came of loading one file.
#[derive(Default)]
struct Load {
    /// That file, and those of the wheel's files that it loads.
    files: Vec<PathBuf>,
    /// The libraries that were found.
    found: BTreeSet<String>,
    /// Each library that was not, with the finding if the file must load.
    missing: Vec<(String, Finding)>,
}

impl<'a> Links<'a> {
    pub fn new(
        machine: &'a Machine,
        package: &Distribution,
        startup: &'a Startup,
        binaries: &'a WheelBinaries,
        used: &'a [&'a WheelBinary],
        declared: &'a Declared,
        platform: Platform,
    ) -> Self {
        let python_files = package.code_files().filter(|file| file.ends_with(".py"));
        let sources = python_files.filter_map(|file| files::read_text(&package.path_of(file)));
        let loading_sources = Vec::from_iter(
            sources.filter(|source| LOADING_CALLS.iter().any(|it| source.contains(it))),
        );
        let finds_cuda = finds_wheels_itself(package)
            || package.requires("cudascout")
            || platform.os() == Os::Windows && !loading_sources.is_empty();
        // Unless a package's own code loads an extension, the user's code decides what comes first.
        let is_loaded_by_package = |binary: &WheelBinary| {
            startup.extensions.contains(&binary.path) && !binary.folder().is_empty()
        };
        let torch_loads_first = startup.may_import_torch
            || startup.imports.contains("torch")
            || !binaries.all.iter().any(is_loaded_by_package);
        Self {
            machine,
            startup,
            binaries,
            used,
            declared,
            platform,
            finds_cuda,
            loading_sources,
            torch_loads_first,
        }
    }

    /// Loads each file that no other file of the wheel links, and keeps the worst finding for each library.
    /// `major` is the CUDA major that the wheel's files are built for.
    pub fn check(&self, major: Option<u32>) -> LinkReport {
        let is_imported = |binary: &WheelBinary| self.startup.extensions.contains(&binary.path);
        let is_linked = |binary: &WheelBinary| {
            let name = files::name_of(&binary.path);
            self.used.iter().any(|other| other.module.links.needed.iter().any(|it| it == name))
        };
        let roots = self.used.iter().copied().filter(|it| is_imported(it) || !is_linked(it));
        let loads = Vec::from_iter(roots.map(|root| (root, self.load(root))));
        let imported = loads.iter().filter(|(root, _)| is_imported(root));
        let preloaded = BTreeSet::from_iter(imported.flat_map(|(_, load)| &load.found));
        // Where the import loads no extension for certain, the largest is taken to be the wheel's purpose.
        let main = loads.iter().map(|(root, _)| root).max_by_key(|root| root.file.size);
        let main = main.filter(|_| self.startup.extensions.is_empty());

        let is_essential =
            |root: &WheelBinary| is_imported(root) || main.is_some_and(|it| it.path == root.path);

        let mut worst = BTreeMap::<&str, Finding>::new();
        for (root, load) in &loads {
            for (name, finding) in load.missing.iter().filter(|(name, _)| !preloaded.contains(name))
            {
                let library = self.binaries.outside_cuda_library(name);
                let is_optional = is_part_of_driver(name)
                    || library
                        .is_some_and(|it| self.finds_cuda || self.declared.extra_for(it).is_some());
                let limit = if is_imported(root) || is_essential(root) && !is_optional {
                    Severity::Error
                } else if library.is_some() || is_torch_library(name) || is_part_of_driver(name) {
                    Severity::Warning
                } else {
                    // Wheels carry plug-ins for networks and codecs that few machines have.
                    Severity::Info
                };
                let finding =
                    Finding { library: Some(name.clone()), ..finding.clone() }.at_most(limit);
                if worst.get(name.as_str()).is_none_or(|known| finding.severity < known.severity) {
                    worst.insert(name, finding);
                }
            }
        }
        let essential = loads.iter().filter(|(root, _)| is_essential(root));
        LinkReport {
            libraries: self.outside_libraries(),
            essential: essential.flat_map(|(_, load)| load.files.clone()).collect(),
            findings: worst.into_values().chain(self.of_opened_libraries(major)).collect(),
        }
    }

    /// Follows the loader from `root`, breadth first as glibc does.
    fn load(&self, root: &WheelBinary) -> Load {
        let mut load = Load::default();
        let mut pending = VecDeque::from([(root, Vec::new())]);
        while let Some((binary, mut inherited)) = pending.pop_front() {
            load.files.push(binary.path.clone());
            // An `RPATH` also serves what the file goes on to load. A `RUNPATH` serves it alone.
            let folders = if binary.module.links.runpath.is_some() {
                binary.search_folders().collect()
            } else {
                inherited.splice(0..0, binary.search_folders());
                inherited.clone()
            };
            for name in &binary.module.links.needed {
                if load.found.contains(name) || self.is_system_library(name) {
                    continue;
                }
                let is_reached = |own: &&WheelBinary| {
                    let is_beside =
                        self.platform.os() == Os::Windows && own.folder() == root.folder();
                    is_beside || folders.iter().any(|folder| folder == own.folder())
                };
                let own = self.binaries.named(name).find(is_reached);
                pending.extend(own.map(|own| (own, inherited.clone())));
                match own.is_none().then(|| self.fault(binary, name, &folders)).flatten() {
                    Some(finding) => load.missing.push((name.clone(), finding)),
                    None => _ = load.found.insert(name.clone()),
                }
            }
        }
        load
    }

    fn is_system_library(&self, name: &str) -> bool {
        let target = self.machine.system.clone().with_target(self.platform);
        is_on_every_linux(name)
            || name.starts_with("libpython")
            || is_part_of_windows(&target, name)
    }

    fn outside_libraries(&self) -> BTreeMap<String, Option<String>> {
        let linked = self.used.iter().flat_map(|binary| &binary.module.links.needed);
        let outside =
            linked.filter(|name| !self.is_system_library(name) && !self.binaries.has(name));
        let provider = |name: &str| match self.binaries.outside_cuda_library(name) {
            Some(library) => Some(self.declared.provider_of(library)?.0),
            None if is_part_of_driver(name) => Some("the driver".to_owned()),
            None if is_torch_library(name) => self.declared.torch.as_ref().map(ToString::to_string),
            None => None,
        };
        let opened = self.used.iter().flat_map(|binary| cuda_names(&binary.module).map(|it| it.0));
        let opened = opened.filter(|name| provider(name).is_some());
        outside.chain(opened).map(|name| (name.clone(), provider(name))).collect()
    }
}
