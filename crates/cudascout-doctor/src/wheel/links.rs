//! Whether each library that a wheel's files link would be found after `pip install`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;

use cudascout_base::{Os, Platform, files};
use cudascout_binary::Loader;
use cudascout_catalog::{LibraryName, wheel_library_folder};
use cudascout_inspect::torch::is_torch_library;
use cudascout_inspect::{
    OpenedByPython, WheelBinaries, WheelBinary, cuda_names, is_on_every_linux, is_part_of_driver,
    is_part_of_windows, unlinked_call,
};
use cudascout_wheel::Wheel;

use super::declared::Declared;
use crate::driver;
use crate::finding::{Code, Finding};
use crate::machine::Machine;
use crate::packages::finds_wheels_itself;
use crate::python::{Distribution, Startup};
use crate::severity::Severity;

const BUNDLE: &str =
    "if the wheel is yours, `cudascout bundle` adds the requirements and the search paths";
/// What Python code calls to load a library by its path.
const LOADING_CALLS: [&str; 4] = ["CDLL", "LoadLibrary", "load_library", "add_dll_directory"];
/// The libraries besides its own that PyTorch carries and loads.
const TORCH_CARRIES: [&str; 2] = ["libgomp.so.1", "libshm.so"];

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
    follows_torch: bool,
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
        let follows_torch = startup.may_import_torch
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
            follows_torch,
        }
    }

    /// Loads each file that no other file of the wheel links, and keeps the worst finding for each library.
    pub fn check(&self) -> LinkReport {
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
            findings: worst.into_values().chain(self.of_opened_libraries()).collect(),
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
                if load.found.contains(name) || self.is_systems(name) {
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

    fn is_systems(&self, name: &str) -> bool {
        let target = self.machine.system.clone().with_target(self.platform);
        is_on_every_linux(name)
            || name.starts_with("libpython")
            || is_part_of_windows(&target, name)
    }

    /// Returns why a library that no search path leads to within the wheel would not be found.
    fn fault(&self, binary: &WheelBinary, name: &str, folders: &[String]) -> Option<Finding> {
        let needs = format!("{} needs {name}", binary.label());
        if is_part_of_driver(name) && !self.binaries.has(name) {
            let has_driver =
                self.machine.assumed.is_another_machine() || self.machine.driver.is_some();
            // Elsewhere that is a warning, but a file that links the driver cannot be imported without it.
            return (!has_driver)
                .then(|| Finding { severity: Severity::Error, ..driver::missing(self.machine) });
        }
        if self.binaries.has(name) {
            return self.own_library_fault(binary, &needs, name);
        }
        if let Some(library) = self.binaries.outside_cuda_library(name) {
            return self.cuda_fault(&needs, name, library, folders);
        }
        let is_torchs = is_torch_library(name) || TORCH_CARRIES.contains(&name);
        if is_torchs && self.declared.torch.is_some() {
            let is_reached = self.follows_torch || folders.iter().any(|it| it == "torch/lib");
            let message = format!("{needs}, but the package does not import torch first");
            return (!is_reached).then(|| Code::LibraryUnreachable.error(message).advice(BUNDLE));
        }
        if is_torch_library(name) {
            return Some(
                Code::PackageMissing
                    .error(format!("{needs}, but the wheel does not require torch"))
                    .advice(BUNDLE),
            );
        }
        if let Some(package) = self.declared.may_bring(name, false, folders) {
            return Some(unchecked(&needs, package));
        }
        let finding = Code::LibraryMissing.error(format!("{needs}, which is not in the wheel"));
        let finding = finding.advice(
            "install it on the machine; if the wheel is yours, `cudascout bundle` copies it in",
        );
        // Another machine may have it installed, and this one may too.
        let is_here = Loader::new(&self.machine.system).resolve(name).is_some();
        Some(if is_here && !self.machine.assumed.is_another_machine() {
            finding.at_most(Severity::Warning)
        } else {
            finding
        })
    }

    /// Judges a library that is in the wheel, and that no search path within `site-packages` leads to.
    fn own_library_fault(&self, binary: &WheelBinary, needs: &str, name: &str) -> Option<Finding> {
        if self.binaries.has_outside_site(name) && binary.searches_outside_site() {
            let message = format!(
                "{needs}, which is installed outside site-packages, so finding it depends on the environment's layout"
            );
            return Some(Code::Unchecked.info(message));
        }
        let stem = name.split('.').next().unwrap_or(name);
        if self.loading_sources.iter().any(|source| source.contains(stem)) {
            return None;
        }
        let message = format!("{needs}, which is in the wheel, but not on its search path");
        let finding = if self.loading_sources.is_empty() {
            Code::LibraryUnreachable.error(message)
        } else {
            Code::LibraryUnreachable
                .warning(format!("{message}; that works only if the Python code loads it first"))
        };
        Some(finding.advice(BUNDLE))
    }

    /// Returns the findings for CUDA libraries that are used without being linked.
    pub fn check_unlinked(&self, wheel: &Wheel, essential: &BTreeSet<PathBuf>) -> Vec<Finding> {
        // Either may load a library for the whole process.
        if self.finds_cuda || self.declared.torch.is_some() {
            return Vec::new();
        }
        let mut findings = Vec::new();
        for opened in
            OpenedByPython::find_all(wheel, self.binaries).iter().filter(|it| it.is_unreachable)
        {
            let advice =
                "if the wheel is yours, load the library with `cudascout.load` or cuda-pathfinder";
            findings.push(Code::LibraryUnreachable.warning(opened.problem()).advice(advice));
        }
        for binary in self.used {
            let Some((function, library)) = unlinked_call(binary, self.binaries) else { continue };
            let message =
                format!("{} calls {function}, but does not link {library}", binary.label());
            let is_certain = essential.contains(&binary.path) && self.loading_sources.is_empty();
            let severity = if is_certain { Severity::Error } else { Severity::Warning };
            let advice = format!("if the wheel is yours, link it with `-l{library}`");
            findings.push(Code::SymbolMissing.error(message).at_most(severity).advice(advice));
        }
        findings
    }

    fn cuda_fault(
        &self,
        needs: &str,
        name: &str,
        library: LibraryName,
        folders: &[String],
    ) -> Option<Finding> {
        if self.follows_torch && self.declared.torch_brings(library) {
            return None;
        }
        let finding = if let Some((requirement, major)) = self.declared.provider_of(library) {
            let major = library.cuda().or(major);
            let folder =
                major.and_then(|major| wheel_library_folder(library.entry.component, major));
            let is_reached = folder.as_ref().is_none_or(|folder| folders.contains(folder));
            if is_reached {
                return None;
            }
            if self.finds_cuda {
                let message = format!(
                    "{needs}, which no search path leads to; the Python code seems to load it first"
                );
                return Some(Code::Unchecked.info(message));
            }
            let folder = folder.unwrap_or_default();
            Code::LibraryUnreachable.error(format!(
                "{needs}, which {requirement} installs, but no search path leads to {folder}"
            ))
        } else if let Some(package) = self.declared.may_bring(name, true, folders) {
            return Some(unchecked(needs, package));
        } else {
            let but = match (self.declared.extra_for(library), self.declared.torch_major()) {
                (Some(extra), _) => format!("only the extra `{extra}` installs"),
                (None, Some(major)) if library.cuda().is_some_and(|it| it != major) => {
                    format!(
                        "no requirement installs: the torch that it gets from PyPI is for CUDA {major}"
                    )
                }
                _ => "no requirement installs".to_owned(),
            };
            Code::LibraryMissing.error(format!("{needs}, which {but}"))
        };
        Some(finding.advice(BUNDLE))
    }

    /// A library that is opened by name fails only when it is used, so these are warnings.
    fn of_opened_libraries(&self) -> Vec<Finding> {
        let (mut findings, major) = (BTreeMap::new(), super::cuda_major(self.used));
        for binary in self.used.iter().filter(|binary| !super::is_cuda_component(binary)) {
            let folders = Vec::from_iter(binary.search_folders());
            let mut by_library = BTreeMap::<_, Vec<_>>::new();
            let mut names = Vec::from_iter(cuda_names(&binary.module));
            // Of several names, the finding is about the last: the one for the wheel's CUDA major.
            names.sort_by_key(|(_, library)| library.cuda() == major);
            for (name, library) in names {
                let opens = format!("{} opens {name} on first use", binary.label());
                let is_loaded =
                    self.binaries.has(name) || binary.module.links.needed.contains(name);
                let fault = (!is_loaded)
                    .then(|| self.cuda_fault(&opens, name, library, &folders))
                    .flatten();
                let limit = if library.entry.component.is_optional() {
                    Severity::Info
                } else {
                    Severity::Warning
                };
                by_library
                    .entry(library.entry.name)
                    .or_default()
                    .push(fault.map(|it| it.at_most(limit)));
            }
            // A file may try several names of one library, and needs only one of them.
            for (library, faults) in by_library {
                if let Some(last) =
                    Option::<Vec<_>>::from_iter(faults).and_then(|mut all| all.pop())
                {
                    findings.entry(library).or_insert(last);
                }
            }
        }
        findings.into_values().collect()
    }

    fn outside_libraries(&self) -> BTreeMap<String, Option<String>> {
        let linked = self.used.iter().flat_map(|binary| &binary.module.links.needed);
        let outside = linked.filter(|name| !self.is_systems(name) && !self.binaries.has(name));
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

fn unchecked(needs: &str, package: &str) -> Finding {
    Code::Unchecked.info(format!(
        "{needs}, which {package} may bring; its files cannot be seen without installing it"
    ))
}
