//! Works out the tree of libraries that each checked file loads, and collects the findings about
//! them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Defect, Os, System, files};
use cudascout_binary::Binary;
use cudascout_binary::fatbin::{self, Contents};
use cudascout_binary::graph::{Graph, Imported, Module, Modules, Node, SystemLoader};
use cudascout_inspect::file_names::is_named_like_a_module;
use cudascout_inspect::is_part_of_windows;
use cudascout_inspect::torch::is_torch_library;
use cudascout_inspect::{Opener, launches_kernels, linked_cuda, names_cuda};

use super::binaries::python_package;
use super::faults::Faults;
use super::hardware::HardwareAudit;
use super::torch;
use super::{Dependency, Explanation, FileReport};
use crate::demands::Demands;
use crate::finding::{self, Code, Finding};
use crate::{Machine, driver};

/// A file's place among the files being checked, which says how likely it is to be loaded.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The only file, which the user named.
    Only,
    /// The largest of several files, which is assumed to be loaded.
    Main,
    /// Any other of several files, which may never be loaded.
    Secondary,
}

/// What a package's Python code and metadata say about how its libraries are loaded.
#[derive(Default)]
pub struct PackageFacts {
    /// The extension modules that importing the package is certain to load.
    pub imported: Vec<PathBuf>,
    /// Whether PyTorch is imported before the package's extension modules.
    pub is_after_torch: bool,
    /// Whether the package is another's dependency, and the catalog does not say how it is used.
    pub is_dependency: bool,
    /// The libraries of the package's dependencies, which those packages may load first.
    pub dependency_libraries: Vec<PathBuf>,
}

/// The state of the process that would load a file, as far as it affects the loader.
struct Process {
    /// The machine's environment variables, with the file's platform as the target.
    system: System,
    /// Whether the process is a Python interpreter.
    is_python: bool,
    /// Whether the libraries that the file opens at run time (plug-ins) are checked with it. With
    /// several files, each plug-in is checked as a file of its own instead.
    follows_plug_ins: bool,
    /// The Python interpreter, whose `RPATH` and symbols apply to the modules that it loads.
    interpreter: Option<Rc<Module>>,
    /// The folder of the PyTorch that the process could import.
    torch: Option<PathBuf>,
    /// The libraries that `import torch` has loaded, if PyTorch is imported before the file.
    loaded_by_torch: Option<Rc<Imported>>,
}

/// Checks binaries one after another, and caches the libraries that they have in common.
pub struct Reader<'a> {
    machine: &'a Machine,
    modules: Modules,
    hardware: HardwareAudit,
    /// The Python package that the most recently read files belong to.
    package: Option<PackageFacts>,
    /// Whether the files belong to the environment's packages. PyTorch is then checked as one of
    /// those packages, and not again with each extension.
    reads_installed_packages: bool,
    /// The libraries that `import torch` loads, by PyTorch's folder.
    torch: BTreeMap<PathBuf, Rc<Imported>>,
    /// The cached results of `preloaded_folders`, by the package's first binary.
    preloaded: BTreeMap<Option<PathBuf>, Vec<PathBuf>>,
    explanation: Explanation,
    /// The CUDA major that the most recently read files link against.
    major: Option<u32>,
    /// Whether each file's report lists its GPU code. That costs a read for each image, and a large
    /// library has thousands.
    pub lists_gpu_code: bool,
}

impl<'a> Reader<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            modules: Modules::default(),
            hardware: HardwareAudit::default(),
            package: None,
            reads_installed_packages: false,
            torch: BTreeMap::new(),
            preloaded: BTreeMap::new(),
            explanation: Explanation::default(),
            major: None,
            lists_gpu_code: true,
        }
    }

    /// Checks the files `roots` of an installed package, and returns their reports. `siblings` are
    /// all of the package's libraries.
    pub fn read_package(
        &mut self,
        roots: &[PathBuf],
        siblings: &[PathBuf],
        facts: PackageFacts,
    ) -> &[FileReport] {
        let before = self.explanation.files.len();
        (self.package, self.reads_installed_packages) = (Some(facts), true);
        self.read_many(roots, siblings);
        &self.explanation.files[before..]
    }

    /// Checks each of `roots`. A file that cannot be read becomes a finding, and the rest are still
    /// checked.
    pub fn read_many(&mut self, roots: &[PathBuf], siblings: &[PathBuf]) {
        let modules =
            roots.iter().filter_map(|root| self.modules.open(&self.machine.system, root).ok());
        self.major =
            modules.filter_map(|module| linked_cuda(&module).find_map(|name| name.cuda())).next();
        // The main file is the largest. In a package, files that use the GPU come first, so that a
        // larger CPU-only module does not make them optional.
        let is_for_gpu = |root: &Path| {
            self.reads_installed_packages && (self.uses_cuda(root) || self.links_torch(root))
        };
        let main = roots
            .iter()
            .max_by_key(|root| (is_for_gpu(root), root.metadata().map_or(0, |file| file.len())));
        for root in roots {
            let role = if Some(root) == main { Role::Main } else { Role::Secondary };
            match self.read(root, siblings, role) {
                Ok(()) | Err(Defect::Foreign(_)) => {}
                Err(defect) => self.explanation.findings.push(
                    Code::FileDamaged
                        .error(format!("{} {defect}", root.display()))
                        .advice("reinstall the package that this file came from"),
                ),
            }
        }
    }

    /// Checks the GPU code in a standalone fat binary, which loads no libraries.
    pub fn read_fat_binary(&mut self, path: &Path) {
        self.hardware.add_code(self.machine, path, &self.machine.hardware.compute_capabilities());
        self.report(path, &[], Vec::new(), true);
    }

    /// Returns whether a file uses CUDA. If it links the runtime statically, its GPU code is the
    /// only sign.
    pub fn uses_cuda(&self, path: &Path) -> bool {
        self.modules
            .open(&self.machine.system, path)
            .is_ok_and(|module| names_cuda(&module) || launches_kernels(&module))
            || Binary::open(path).is_ok_and(|binary| fatbin::has_gpu_code(&binary))
    }

    /// Returns whether a file links one of PyTorch's libraries, which makes it an extension.
    pub fn links_torch(&self, path: &Path) -> bool {
        let module = self.modules.open(&self.machine.system, path);
        module.is_ok_and(|module| module.links.needed.iter().any(|name| is_torch_library(name)))
    }

    /// Returns the CUDA major that the most recently read files link against.
    pub fn major(&self) -> Option<u32> {
        self.major
    }

    /// Returns the findings that were collected since the last call, sorted.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings = std::mem::take(&mut self.explanation.findings);
        findings.extend(
            std::mem::take(&mut self.hardware.code)
                .findings(self.machine, self.package.take().as_ref()),
        );
        finding::sorted(findings)
    }

    /// Returns what the files read since the last call need of the GPUs and the driver.
    pub fn take_demands(&mut self) -> Demands {
        std::mem::take(&mut self.hardware.demands)
    }

    /// Returns the reports and findings for all files that were read, together with `findings` and
    /// any faults of the driver.
    pub fn finish(mut self, mut findings: Vec<Finding>) -> Explanation {
        findings.extend(self.take_demands().findings(self.machine));
        findings.extend(driver::unknown_gpus(self.machine));
        let uses_cuda = |file: &FileReport| {
            !file.gpu_code.is_empty() || file.libraries.iter().any(|library| library.is_cuda)
        };
        if self.explanation.files.iter().any(uses_cuda) {
            let failure = driver::start::check(self.machine);
            findings.extend(failure.filter(|finding| finding.code != Code::GpuMissing));
        }
        self.explanation.findings.extend(findings);
        Explanation {
            findings: finding::merge_install_fixes(self.take_findings()),
            files: self.explanation.files,
        }
    }

    /// Checks one file, and adds its report and its findings. `siblings` are the other binaries of
    /// its folder or package.
    pub fn read(&mut self, root: &Path, siblings: &[PathBuf], role: Role) -> Result<(), Defect> {
        let process = self.process_for(root, role)?;
        let graph = self.load_graph(root, siblings, &process);
        let globals = self.global_modules(&process);

        let is_imported = self
            .package
            .as_ref()
            .is_some_and(|package| package.imported.iter().any(|file| file == root));
        let faults = Faults {
            machine: self.machine,
            modules: &self.modules,
            graph: &graph,
            siblings,
            is_in_python: process.is_python,
            is_one_of_many: role != Role::Only,
            is_plug_in: role == Role::Secondary && process.is_python && !is_imported,
            is_imported,
            skips_torch: self.reads_installed_packages,
            globals: &globals,
            major: self.major,
        };
        let undefined = undefined_at_startup(&faults);
        let with_file = |finding| Finding { file: Some(root.to_owned()), ..finding };
        self.explanation.findings.extend(faults.all().into_iter().map(with_file));
        if !faults.is_unused(&graph.nodes[0]) {
            self.explanation.findings.extend(self.hardware.add(&faults));
        }
        let is_needed = !faults.is_plug_in;
        self.report(root, &graph.nodes, undefined, is_needed);
        Ok(())
    }

    /// Describes the process that would load `root`. Several Python modules are treated as a
    /// package from here on, even if no installed package lists them.
    fn process_for(&mut self, root: &Path, role: Role) -> Result<Process, Defect> {
        let module = self.modules.open(&self.machine.system, root)?;
        let mut process = Process {
            system: with_absolute_library_path(&self.machine.system).with_target(module.platform),
            is_python: self.reads_installed_packages
                || python_package(root).is_some()
                || is_named_like_a_module(files::name_of(root)),
            follows_plug_ins: role == Role::Only,
            interpreter: None,
            torch: None,
            loaded_by_torch: None,
        };
        if !process.is_python {
            return Ok(process);
        }
        if role != Role::Only {
            self.package.get_or_insert_default();
        }
        process.torch = self.torch_beside(root);
        process.interpreter = self.interpreter(&process.system);
        let is_after_torch = self.package.as_ref().is_some_and(|package| package.is_after_torch)
            || self.links_torch(root);
        if let Some(torch) = &process.torch
            && is_after_torch
            && !root.starts_with(torch)
        {
            let interpreter = process.interpreter.as_deref();
            process.loaded_by_torch = Some(self.imported_with(torch, &process.system, interpreter));
        }
        Ok(process)
    }

    /// Builds the load graph of `root`. In Python, if a library is missing or the platform is
    /// Windows, the libraries that the package's code may have loaded first are searched too.
    fn load_graph(&mut self, root: &Path, siblings: &[PathBuf], process: &Process) -> Graph {
        let graph = self.graph_of(root, process, &[]);
        let is_windows = process.system.target().os() == Os::Windows;
        let has_missing_library = graph.nodes.iter().any(|node| node.chosen.is_none());
        if !process.is_python || !(has_missing_library || is_windows) {
            return graph;
        }
        // For an installed Linux package, `loaded_by_torch` already says exactly what PyTorch
        // loads first. Otherwise any of PyTorch's libraries may have been loaded.
        let may_follow_torch = !self.reads_installed_packages || is_windows;
        let torch = if may_follow_torch { process.torch.as_deref() } else { None };
        let folders = self.preloaded_folders(&process.system, torch, siblings);
        self.graph_of(root, process, &folders)
    }

    /// Follows the loader from `file`, with `last_folders` at the end of its search path.
    fn graph_of(&self, file: &Path, process: &Process, last_folders: &[PathBuf]) -> Graph {
        let is_present = |name: &str| is_part_of_windows(&process.system, name);
        let loader = SystemLoader::new(&process.system, &self.modules, &is_present)
            .with_interpreter(process.interpreter.as_deref())
            .with_already_loaded(process.loaded_by_torch.as_deref())
            .with_preload_folders(last_folders);
        let major = self.major.or(self.machine.release().map(|release| release.major()));
        Graph::of_file(file, &Opener { loader, major, follows_plug_ins: process.follows_plug_ins })
    }

    /// Returns the binaries whose symbols every module in the process can use: the libraries that
    /// PyTorch opens with `RTLD_GLOBAL`, and the Python interpreter.
    fn global_modules(&self, process: &Process) -> Vec<Rc<Module>> {
        let mut globals = Vec::new();
        if let Some(torch) = &process.torch
            && process.loaded_by_torch.is_some()
        {
            let graph =
                self.graph_of(&files::join(torch, torch::GLOBAL_DEPENDENCIES), process, &[]);
            globals.extend(graph.nodes.into_iter().filter_map(|node| node.module));
        }
        globals.extend(process.interpreter.clone());
        globals
    }

    /// Returns the folder of the PyTorch that `file` would be loaded with. A file that the user
    /// names by path may be in another environment, so the PyTorch beside it is then preferred.
    fn torch_beside(&self, file: &Path) -> Option<PathBuf> {
        let beside = python_package(file).and_then(Path::parent).map(Path::to_owned);
        let installed =
            self.machine.distribution("torch").map(|torch| torch.code_root().to_owned());
        let prefers_beside = !self.reads_installed_packages;
        let roots = if prefers_beside { [beside, installed] } else { [installed, beside] };
        roots
            .into_iter()
            .flatten()
            .map(|root| root.join("torch"))
            .find(|torch| torch.join("lib").is_dir())
    }

    fn interpreter(&self, system: &System) -> Option<Rc<Module>> {
        self.modules.open_for(system, &self.machine.python.as_ref()?.interpreter()).ok()
    }

    /// Returns the libraries that `import torch` loads, from the cache if possible.
    fn imported_with(
        &mut self,
        torch: &Path,
        system: &System,
        interpreter: Option<&Module>,
    ) -> Rc<Imported> {
        let is_present = |name: &str| is_part_of_windows(system, name);
        let loader =
            SystemLoader::new(system, &self.modules, &is_present).with_interpreter(interpreter);
        Rc::clone(
            self.torch
                .entry(torch.to_owned())
                .or_insert_with(|| torch::imported_with(torch, &loader).into()),
        )
    }

    /// Returns the folders of the libraries that a package's Python code may load before an
    /// extension. These are the package's own libraries, PyTorch's, those of its dependencies, and
    /// the CUDA libraries that its own and PyTorch's load.
    fn preloaded_folders(
        &mut self,
        system: &System,
        torch: Option<&Path>,
        siblings: &[PathBuf],
    ) -> Vec<PathBuf> {
        let torch = torch.map(|torch| files::join(torch, torch::GLOBAL_DEPENDENCIES));
        let dependency_libraries =
            self.package.as_ref().map_or(&[][..], |package| &package.dependency_libraries);
        let compute = || {
            let is_present = |name: &str| is_part_of_windows(system, name);
            let loader = SystemLoader::new(system, &self.modules, &is_present);
            let package_files = || siblings.iter().chain(&torch);
            let loaded = package_files()
                .filter(|path| self.modules.open(system, path).is_ok())
                .flat_map(|path| Graph::of_file(path, &loader).nodes);
            let cuda_libraries: Vec<_> = loaded
                .filter(|node| node.cuda.is_some())
                .filter_map(|node| node.path().map(without_dot_dot))
                .collect();
            let folders: BTreeSet<_> = package_files()
                .chain(&cuda_libraries)
                .chain(dependency_libraries)
                .filter_map(|file| file.parent())
                .collect();
            folders.into_iter().map(Path::to_owned).collect()
        };
        self.preloaded.entry(siblings.first().cloned()).or_insert_with(compute).clone()
    }

    /// Adds the report on one file, whose load graph has `nodes`.
    fn report(&mut self, root: &Path, nodes: &[Node], undefined: Vec<String>, is_needed: bool) {
        let contents =
            if self.lists_gpu_code { Contents::of_sections(root) } else { Contents::default() };
        let gpu_code = contents.codes.into_keys().collect();
        let libraries = nodes.iter().skip(1).map(|node| dependency(node, nodes)).collect();
        self.explanation.files.push(FileReport {
            path: root.to_owned(),
            libraries,
            gpu_code,
            undefined,
            is_needed,
        });
    }
}

/// Describes `node`, one of a graph's `nodes`, for a report. The report leaves the root out, so its
/// indices are one lower than the graph's.
fn dependency(node: &Node, nodes: &[Node]) -> Dependency {
    Dependency {
        name: node.name.clone(),
        path: node.path().map(without_dot_dot),
        via: node.chosen.as_ref().map(|chosen| chosen.via.clone()),
        parent: node.needed_by.and_then(|index| index.checked_sub(1)),
        needed_by: nodes[node.needed_by.unwrap_or(0)].name.clone(),
        is_cuda: node.cuda.is_some(),
        is_lazy: node.is_lazy,
        shadowed: node
            .shadowed
            .iter()
            .map(|copy| (without_dot_dot(&copy.path), copy.via.clone()))
            .collect(),
    }
}

/// Returns the sorted names of the undefined symbols in the files that are loaded at start-up.
fn undefined_at_startup(faults: &Faults<'_>) -> Vec<String> {
    let graph = faults.graph;
    let loaded = graph.nodes.iter().filter(|node| !node.is_lazy && faults.is_checked(node));
    let names = loaded.flat_map(|node| graph.undefined(node)).map(|import| import.name.clone());
    BTreeSet::from_iter(names).into_iter().collect()
}

/// Returns `system` with each entry of `LD_LIBRARY_PATH` made absolute. The real loader resolves
/// relative and empty entries against the current directory.
fn with_absolute_library_path(system: &System) -> System {
    let entries = system.entries("LD_LIBRARY_PATH").into_iter();
    let absolute_entries =
        entries.filter_map(|entry| std::path::absolute(Path::new(".").join(entry)).ok());
    system.clone().with_var("LD_LIBRARY_PATH", system.join_paths(absolute_entries))
}

/// Resolves the `..` that `$ORIGIN` leaves in a path. The file name is kept, even for a symlink.
pub fn without_dot_dot(path: &Path) -> PathBuf {
    if path.iter().any(|part| part == "..")
        && let Some((folder, name)) = path.parent().zip(path.file_name())
        && let Ok(folder) = files::real(folder)
    {
        return folder.join(name);
    }
    path.to_owned()
}
