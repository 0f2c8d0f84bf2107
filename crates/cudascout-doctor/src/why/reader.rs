//! Reading files into graphs, and gathering what is wrong with them.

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

/// How certain it is that a file is loaded.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is the one that was asked about.
    Alone,
    /// It is the largest of several.
    Main,
    /// It is another of those.
    Lesser,
}

/// What the Python code and the metadata of a package tell of its libraries.
#[derive(Default)]
pub struct PackageFacts {
    /// The modules that importing it is certain to load.
    pub imported: Vec<PathBuf>,
    /// Whether PyTorch is imported before them.
    pub is_after_torch: bool,
    /// Whether another package requires it, and our table does not say how it is used.
    pub is_brought: bool,
    /// The libraries of the packages that it requires, which those may load first.
    pub borrowed: Vec<PathBuf>,
}

/// Reads files one after another, and shares what they have in common.
pub struct Reader<'a> {
    machine: &'a Machine,
    modules: Modules,
    hardware: HardwareAudit,
    /// The Python package that the files which were read last belong to.
    package: Option<PackageFacts>,
    /// Whether the files are those of the environment's packages. PyTorch is one, so it is not judged again with each extension.
    reads_installed_packages: bool,
    /// What `import torch` loads, by the package's folder.
    torch: BTreeMap<PathBuf, Rc<Imported>>,
    /// By the first binary of the package.
    supplied: BTreeMap<Option<PathBuf>, Vec<PathBuf>>,
    explanation: Explanation,
    /// The CUDA major that the files which were read last have in common.
    major: Option<u32>,
    /// Listing GPU code reads a header for each image, and a large library has thousands.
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
            supplied: BTreeMap::new(),
            explanation: Explanation::default(),
            major: None,
            lists_gpu_code: true,
        }
    }

    /// Reads the files `roots` of an installed package, all of whose libraries are `siblings`. Gives their reports.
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

    /// A file that cannot be read is a finding, and the rest are still checked.
    pub fn read_many(&mut self, roots: &[PathBuf], siblings: &[PathBuf]) {
        let modules =
            roots.iter().filter_map(|root| self.modules.open(&self.machine.system, root).ok());
        self.major =
            modules.filter_map(|module| linked_cuda(&module).find_map(|name| name.cuda())).next();
        // In a package, a larger module that has no use for the GPU does not make the one that has optional.
        let is_for_gpu = |root: &Path| {
            self.reads_installed_packages && (self.uses_cuda(root) || self.links_torch(root))
        };
        let main = roots
            .iter()
            .max_by_key(|root| (is_for_gpu(root), root.metadata().map_or(0, |file| file.len())));
        for root in roots {
            match self.read(
                root,
                siblings,
                if Some(root) == main { Role::Main } else { Role::Lesser },
            ) {
                Ok(()) | Err(Defect::Foreign(_)) => {}
                Err(defect) => self.explanation.findings.push(
                    Code::FileDamaged
                        .error(format!("{} {defect}", root.display()))
                        .advice("install it again"),
                ),
            }
        }
    }

    pub fn read_fat_binary(&mut self, path: &Path) {
        self.hardware.add_code(self.machine, path, &self.machine.hardware.numbers());
        self.report(path, &[], Vec::new(), true);
    }

    /// Whether a file has any use for CUDA. With the runtime linked statically, only GPU code shows.
    pub fn uses_cuda(&self, path: &Path) -> bool {
        self.modules
            .open(&self.machine.system, path)
            .is_ok_and(|module| names_cuda(&module) || launches_kernels(&module))
            || Binary::open(path).is_ok_and(|binary| fatbin::has_gpu_code(&binary))
    }

    /// Whether a file is an extension of PyTorch.
    pub fn links_torch(&self, path: &Path) -> bool {
        let module = self.modules.open(&self.machine.system, path);
        module.is_ok_and(|module| module.links.needed.iter().any(|name| is_torch_library(name)))
    }

    /// The CUDA major of the libraries that the files which were read last link.
    pub fn major(&self) -> Option<u32> {
        self.major
    }

    /// The findings since the last call.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings = std::mem::take(&mut self.explanation.findings);
        findings.extend(
            std::mem::take(&mut self.hardware.code)
                .findings(self.machine, self.package.take().as_ref()),
        );
        finding::sorted(findings)
    }

    /// What the files that were read since the last call demand of the hardware.
    pub fn take_demands(&mut self) -> Demands {
        std::mem::take(&mut self.hardware.demands)
    }

    /// All that was read, with `findings` from elsewhere.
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
            findings: finding::with_one_install(self.take_findings()),
            files: self.explanation.files,
        }
    }

    pub fn read(&mut self, root: &Path, siblings: &[PathBuf], role: Role) -> Result<(), Defect> {
        let (is_one_of_many, major) = (role != Role::Alone, self.major);
        let module = self.modules.open(&self.machine.system, root)?;
        let system = with_whole_library_path(&self.machine.system).with_target(module.platform);
        let package = python_package(root);
        let is_in_python = self.reads_installed_packages
            || package.is_some()
            || is_named_like_a_module(files::name_of(root));
        if is_in_python && is_one_of_many {
            self.package.get_or_insert_default();
        }
        let torch = self.torch_beside(root).filter(|_| is_in_python);
        let interpreter = self.interpreter(&system).filter(|_| is_in_python);
        let is_after_torch = self.package.as_ref().is_some_and(|package| package.is_after_torch)
            || self.links_torch(root);
        let imported = torch.as_ref().filter(|torch| is_after_torch && !root.starts_with(torch));
        let imported =
            imported.map(|torch| self.imported_with(torch, &system, interpreter.as_deref()));

        let is_present = |name: &str| is_part_of_windows(&system, name);
        let preferred = major.or(self.machine.release().map(|release| release.major()));
        let walk = |modules: &Modules, file: &Path, supplied: &[PathBuf]| {
            let loader = SystemLoader::new(&system, modules, &is_present)
                .within(interpreter.as_deref())
                .after(imported.as_deref())
                .with_supplied(supplied);
            Graph::of_file(
                file,
                &Opener { loader, major: preferred, follows_plug_ins: !is_one_of_many },
            )
        };
        let mut graph = walk(&self.modules, root, &[]);
        let lacks_any = graph.nodes.iter().any(|node| node.winner.is_none());
        if is_in_python && (lacks_any || module.platform.os() == Os::Windows) {
            // Of an installed package, it is known whether PyTorch comes first, and what that loads.
            let may_follow_torch =
                !self.reads_installed_packages || module.platform.os() == Os::Windows;
            let supplied =
                self.supplied_by(&system, torch.as_deref().filter(|_| may_follow_torch), siblings);
            graph = walk(&self.modules, root, &supplied);
        }
        let global = torch
            .filter(|_| imported.is_some())
            .map(|torch| files::join(&torch, torch::GLOBAL_DEPENDENCIES));
        let globals = global
            .into_iter()
            .flat_map(|file| walk(&self.modules, &file, &[]).nodes)
            .filter_map(|node| node.module);
        let globals = Vec::from_iter(globals.chain(interpreter.clone()));

        let is_imported = self
            .package
            .as_ref()
            .is_some_and(|package| package.imported.iter().any(|file| file == root));
        let faults = Faults {
            machine: self.machine,
            modules: &self.modules,
            graph: &graph,
            siblings,
            is_in_python,
            is_one_of_many,
            is_plug_in: role == Role::Lesser && is_in_python && !is_imported,
            is_imported,
            skips_torch: self.reads_installed_packages,
            globals: &globals,
            major,
        };
        let judged = graph.nodes.iter().filter(|node| !node.is_late && faults.is_judged(node));
        let undefined = BTreeSet::from_iter(
            judged.flat_map(|node| graph.undefined(node)).map(|import| import.name.clone()),
        );
        self.explanation.findings.extend(
            faults
                .all()
                .into_iter()
                .map(|finding| Finding { file: Some(root.to_owned()), ..finding }),
        );
        if !faults.is_unused(&graph.nodes[0]) {
            self.explanation.findings.extend(self.hardware.add(&faults));
        }
        let is_needed = !faults.is_plug_in;
        self.report(root, &graph.nodes, undefined.into_iter().collect(), is_needed);
        Ok(())
    }

    /// The folder of PyTorch. A file that is asked about by its path may be of another environment.
    fn torch_beside(&self, file: &Path) -> Option<PathBuf> {
        let own = python_package(file).and_then(Path::parent).map(Path::to_owned);
        let installed =
            self.machine.distribution("torch").map(|torch| torch.code_root().to_owned());
        let is_own_first = !self.reads_installed_packages;
        let roots = if is_own_first { [own, installed] } else { [installed, own] };
        roots
            .into_iter()
            .flatten()
            .map(|root| root.join("torch"))
            .find(|torch| torch.join("lib").is_dir())
    }

    fn interpreter(&self, system: &System) -> Option<Rc<Module>> {
        self.modules.open_for(system, &self.machine.python.as_ref()?.interpreter()).ok()
    }

    fn imported_with(
        &mut self,
        torch: &Path,
        system: &System,
        interpreter: Option<&Module>,
    ) -> Rc<Imported> {
        let is_present = |name: &str| is_part_of_windows(system, name);
        let loader = SystemLoader::new(system, &self.modules, &is_present).within(interpreter);
        Rc::clone(
            self.torch
                .entry(torch.to_owned())
                .or_insert_with(|| torch::imported_with(torch, &loader).into()),
        )
    }

    /// The folders of the libraries that a package's own code may have loaded before an extension:
    /// its own, PyTorch's, those of the packages that it requires, and those of the CUDA libraries that any of these can reach.
    fn supplied_by(
        &mut self,
        system: &System,
        torch: Option<&Path>,
        siblings: &[PathBuf],
    ) -> Vec<PathBuf> {
        let torch = torch.map(|torch| files::join(torch, torch::GLOBAL_DEPENDENCIES));
        let borrowed = self.package.as_ref().map_or(&[][..], |package| &package.borrowed);
        let work_out = || {
            let is_present = |name: &str| is_part_of_windows(system, name);
            let loader = SystemLoader::new(system, &self.modules, &is_present);
            let own = || siblings.iter().chain(&torch);
            let loaded = own()
                .filter(|path| self.modules.open(system, path).is_ok())
                .flat_map(|path| Graph::of_file(path, &loader).nodes);
            let reached: Vec<_> = loaded
                .filter(|node| node.cuda.is_some())
                .filter_map(|node| node.path().map(tidy))
                .collect();
            let folders: BTreeSet<_> =
                own().chain(&reached).chain(borrowed).filter_map(|file| file.parent()).collect();
            folders.into_iter().map(Path::to_owned).collect()
        };
        self.supplied.entry(siblings.first().cloned()).or_insert_with(work_out).clone()
    }

    fn report(&mut self, root: &Path, nodes: &[Node], undefined: Vec<String>, is_needed: bool) {
        let contents =
            if self.lists_gpu_code { Contents::of_sections(root) } else { Contents::default() };
        let gpu_code = contents.codes.into_keys().collect();
        let node = |node: &Node| Dependency {
            name: node.name.clone(),
            path: node.path().map(tidy),
            via: node.winner.as_ref().map(|winner| winner.via.clone()),
            parent: node.needed_by.and_then(|index| index.checked_sub(1)),
            needed_by: nodes[node.needed_by.unwrap_or(0)].name.clone(),
            is_cuda: node.cuda.is_some(),
            is_late: node.is_late,
            losers: node
                .losers
                .iter()
                .map(|loser| (tidy(&loser.path), loser.via.clone()))
                .collect(),
        };
        let libraries = nodes.iter().skip(1).map(node).collect();
        self.explanation.files.push(FileReport {
            path: root.to_owned(),
            libraries,
            gpu_code,
            undefined,
            is_needed,
        });
    }
}

/// The loader takes relative and empty entries from the current directory, so the model must.
fn with_whole_library_path(system: &System) -> System {
    let entries = system.entries("LD_LIBRARY_PATH").into_iter();
    let whole = entries.filter_map(|entry| std::path::absolute(Path::new(".").join(entry)).ok());
    system.clone().with_var("LD_LIBRARY_PATH", system.join_paths(whole))
}

/// The path without the `..` that `$ORIGIN` leaves in it, and still with its own file name.
pub fn tidy(path: &Path) -> PathBuf {
    let folder = path
        .parent()
        .filter(|_| path.iter().any(|part| part == ".."))
        .and_then(|folder| files::real(folder).ok());
    folder.zip(path.file_name()).map_or_else(|| path.to_owned(), |(folder, name)| folder.join(name))
}
