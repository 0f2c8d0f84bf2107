//! What a file will load, and what is wrong with that.

mod binaries;
mod families;
mod faults;
mod gpu_code;
mod hardware;
mod symbols;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cudascout_base::{Defect, Error, ErrorKind, Os, Result, System, Via, files};
use cudascout_binary::Binary;
use cudascout_binary::fatbin::{self, Contents, GpuCode};
use cudascout_binary::graph::{Graph, Modules, Node, SystemLoader};
use cudascout_engine::Request;
use cudascout_engine::prelude::*;

pub(crate) use self::binaries::is_named_like_a_library;
use self::binaries::{binaries_below, python_package};
use self::faults::Faults;
use self::hardware::HardwareAudit;
use crate::demands::Demands;
use crate::finding::{self, Code, Finding};
use crate::{Machine, driver};

/// What `why` found.
#[derive(Default)]
pub struct Explanation {
    /// Each binary that was read.
    pub files: Vec<FileReport>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

/// What one binary loads and holds.
pub struct FileReport {
    /// The binary.
    pub path: PathBuf,
    /// In load order.
    pub libraries: Vec<Dependency>,
    /// The distinct kinds of GPU code in it.
    pub gpu_code: Vec<GpuCode>,
    /// Every symbol that nothing loaded defines, whether or not that is a fault.
    pub undefined: Vec<String>,
}

/// A library that is asked for.
pub struct Dependency {
    /// The name that it is asked for by.
    pub name: String,
    /// The copy that wins, if there is any.
    pub path: Option<PathBuf>,
    /// The setting that makes that copy win.
    pub via: Option<Via>,
    /// The index of the library that first asks for it; `None` for the file itself.
    pub parent: Option<usize>,
    /// The name of the file that first asks for it.
    pub needed_by: String,
    /// Whether the catalog knows it.
    pub is_cuda: bool,
    /// Whether it is opened on first use.
    pub is_late: bool,
    /// The other copies within reach, each with the setting that leads to it.
    pub losers: Vec<(PathBuf, Via)>,
}

/// The request, but for the platform that a file, or the first binary in a folder, is built for.
pub fn for_platform_of(request: &Request, path: &Path) -> Result<Request> {
    let system = request.machine()?;
    let binaries = if path.is_dir() { binaries_below(path) } else { vec![path.to_owned()] };
    let platform = binaries
        .iter()
        .find_map(|binary| Binary::open(binary).ok())
        .map(|binary| binary.platform());
    let foreign = platform.filter(|platform| *platform != system.host());
    Ok(request.clone().system(foreign.into_iter().fold(system, System::with_target)))
}

/// Explains a program, a library, a fat binary, or each binary below a folder.
pub fn why(machine: &Machine, path: &Path) -> Result<Explanation> {
    let path = &std::path::absolute(path).map_err(|error| Error::io("read", path, error))?;
    let refuse = |defect| Error::new(ErrorKind::Io, format!("{} {defect}", path.display()));
    let mut reader = Reader::new(machine);
    if path.metadata().map_err(|error| Error::io("read", path, error))?.is_dir() {
        let binaries = binaries_below(path);
        if binaries.is_empty() {
            return Err(Error::not_found(format!(
                "{} holds no library or program",
                path.display()
            )));
        }
        reader.read_many(&binaries, &binaries);
    } else if fatbin::is_fat_binary(path) {
        if !fatbin::is_whole_fat_binary(path) {
            return Err(refuse(Defect::Truncated));
        }
        reader.hardware.add_code(machine, path, &machine.hardware.numbers());
        reader.report(path, &[], Vec::new());
    } else {
        let siblings = python_package(path).map(binaries_below).unwrap_or_default();
        reader.read(path, &siblings, false).map_err(refuse)?;
    }
    Ok(reader.finish())
}

/// Reads files one after another, and shares what they have in common.
pub(crate) struct Reader<'a> {
    machine: &'a Machine,
    modules: Modules,
    hardware: HardwareAudit,
    /// Whether the files that were read last are those of a Python package.
    is_in_package: bool,
    /// By the first binary of the package.
    supplied: BTreeMap<Option<PathBuf>, Vec<PathBuf>>,
    explanation: Explanation,
    /// Listing GPU code reads a header for each image, and a large library has thousands.
    pub lists_gpu_code: bool,
}

impl<'a> Reader<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            modules: Modules::default(),
            hardware: HardwareAudit::default(),
            is_in_package: false,
            supplied: BTreeMap::new(),
            explanation: Explanation::default(),
            lists_gpu_code: true,
        }
    }

    /// A file that cannot be read is a finding, and the rest are still checked.
    pub fn read_many(&mut self, roots: &[PathBuf], siblings: &[PathBuf]) {
        for root in roots {
            match self.read(root, siblings, true) {
                Ok(()) | Err(Defect::Foreign(_)) => {}
                Err(defect) => self.explanation.findings.push(
                    Code::FileDamaged
                        .error(format!("{} {defect}", root.display()))
                        .advice("install it again"),
                ),
            }
        }
    }

    /// The findings since the last call.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings = std::mem::take(&mut self.explanation.findings);
        findings.extend(
            std::mem::take(&mut self.hardware.code).findings(self.machine, self.is_in_package),
        );
        finding::sorted(findings)
    }

    /// What the files that were read since the last call demand of the hardware.
    pub fn take_demands(&mut self) -> Demands {
        std::mem::take(&mut self.hardware.demands)
    }

    fn finish(mut self) -> Explanation {
        let mut demanded = self.take_demands().findings(self.machine);
        let uses_cuda = |file: &FileReport| {
            !file.gpu_code.is_empty() || file.libraries.iter().any(|library| library.is_cuda)
        };
        if self.explanation.files.iter().any(uses_cuda) {
            let failure = driver::start::check(self.machine);
            demanded.extend(failure.filter(|finding| finding.code != Code::GpuMissing));
        }
        self.explanation
            .findings
            .extend(demanded.into_iter().chain(driver::unknown_gpus(self.machine)));
        Explanation { findings: self.take_findings(), files: self.explanation.files }
    }

    fn read(
        &mut self,
        root: &Path,
        siblings: &[PathBuf],
        is_one_of_many: bool,
    ) -> Result<(), Defect> {
        let module = self.modules.open(&self.machine.system, root)?;
        let system = with_whole_library_path(&self.machine.system).with_target(module.platform);
        let package = python_package(root);
        let name = files::name_of(root);
        let is_in_python =
            package.is_some() || name.contains(".cpython-") || name.contains(".abi3.");
        let is_present = |name: &str| is_part_of_windows(&system, name);
        let walk = |modules: &Modules, supplied: &[PathBuf]| {
            Graph::of_file(
                root,
                &SystemLoader::new(&system, modules, &is_present).with_supplied(supplied),
            )
        };
        let mut graph = walk(&self.modules, &[]);
        let lacks_any = graph.nodes.iter().any(|node| node.winner.is_none());
        if is_in_python && (lacks_any || module.platform.os() == Os::Windows) {
            let supplied = self.supplied_by(&system, package, siblings);
            graph = walk(&self.modules, &supplied);
        }
        let faults = Faults {
            machine: self.machine,
            modules: &self.modules,
            graph: &graph,
            siblings,
            is_in_python,
            is_one_of_many,
        };
        let undefined =
            graph.nodes.iter().filter(|node| !node.is_late).flat_map(|node| graph.undefined(node));
        let undefined: BTreeSet<_> = undefined.map(|import| import.name.clone()).collect();
        self.explanation.findings.extend(faults.all());
        self.explanation.findings.extend(self.hardware.add(self.machine, &graph));
        self.is_in_package = is_in_python && is_one_of_many;
        self.report(root, &graph.nodes, undefined.into_iter().collect());
        Ok(())
    }

    /// The folders of the libraries that a package's own code may have loaded before an extension:
    /// its own, PyTorch's, and those of the CUDA libraries that any of these can reach.
    fn supplied_by(
        &mut self,
        system: &System,
        package: Option<&Path>,
        siblings: &[PathBuf],
    ) -> Vec<PathBuf> {
        let torch = package
            .and_then(Path::parent)
            .map(|site| files::join(site, "torch/lib/libtorch_global_deps.so"));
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
                own().chain(&reached).filter_map(|file| file.parent()).collect();
            folders.into_iter().map(Path::to_owned).collect()
        };
        self.supplied.entry(siblings.first().cloned()).or_insert_with(work_out).clone()
    }

    fn report(&mut self, root: &Path, nodes: &[Node], undefined: Vec<String>) {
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
fn tidy(path: &Path) -> PathBuf {
    let folder = path
        .parent()
        .filter(|_| path.iter().any(|part| part == ".."))
        .and_then(|folder| files::real(folder).ok());
    folder.zip(path.file_name()).map_or_else(|| path.to_owned(), |(folder, name)| folder.join(name))
}

/// What Windows, the C runtime or Python brings, and which this machine may have no copy of.
fn is_part_of_windows(system: &System, name: &str) -> bool {
    const STARTS: &str = "api-ms- ext-ms- kernel32 ntdll user32 advapi32 shell32 ole32 oleaut32 gdi32 ws2_32 bcrypt \
        crypt32 shlwapi psapi dbghelp version setupapi cfgmgr32 userenv iphlpapi rpcrt4 secur32 winmm wintrust \
        powrprof msvcrt msvcp ucrtbase vcruntime vcomp python3 dxgi d3d";
    let name = name.to_ascii_lowercase();
    system.target().os() == Os::Windows
        && STARTS.split_whitespace().any(|start| name.starts_with(start))
}
