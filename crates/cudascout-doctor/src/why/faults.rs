//! Finds the faults in the tree of libraries that one file loads. Each kind of fault has its own
//! file beside this one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Os, Via, files};
use cudascout_binary::graph::{Graph, Module, Modules, Node};
use cudascout_catalog::{LibraryName, Tie, identify_library};

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::severity::Severity;
use crate::{Machine, driver};

/// The tree of libraries that one file (the *root*) loads, with the context that is needed to find
/// its faults.
pub struct Faults<'a> {
    pub machine: &'a Machine,
    pub modules: &'a Modules,
    pub graph: &'a Graph,
    /// The other binaries of the folder or the Python package that the checked file is in.
    pub siblings: &'a [PathBuf],
    /// Whether the checked file is part of a Python package, or is an extension module.
    pub is_in_python: bool,
    /// Whether the file is one of several being checked. It may then never be loaded, or only after
    /// other code has loaded its libraries.
    pub is_one_of_many: bool,
    /// Whether the checked file is neither its package's main file nor loaded on import, so that
    /// the package may work without it.
    pub is_plug_in: bool,
    /// Whether importing the checked file's package is certain to load that file.
    pub is_imported: bool,
    /// Whether to skip the libraries that `import torch` loads, since they are checked with
    /// PyTorch.
    pub skips_torch: bool,
    /// The binaries whose symbols every module can use: Python, and those opened with
    /// `RTLD_GLOBAL`.
    pub globals: &'a [Rc<Module>],
    /// The CUDA major version that the set of files being checked links against, if any.
    pub major: Option<u32>,
}

impl Faults<'_> {
    /// Returns the findings of every check on the graph.
    pub fn all(&self) -> Vec<Finding> {
        let (unused, used): (Vec<_>, Vec<_>) = self
            .graph
            .nodes
            .iter()
            .filter(|node| self.is_checked(node) && !self.is_served_by_renamed_builtins(node))
            .partition(|node| self.is_unused(node));
        let mut findings: Vec<_> = used
            .iter()
            .filter(|node| node.needed_by.is_some())
            .filter_map(|node| self.check_library(node))
            .collect();
        findings.extend(unused.iter().filter_map(|node| self.note_unused_plug_in(node)));
        findings.extend(used.iter().filter_map(|node| self.check_bundled_copy(node)));
        // A package may work without an optional file, so that file's faults are only warnings.
        let max_severity = if self.is_plug_in { Severity::Warning } else { Severity::Error };
        for node in used {
            let faults = self
                .check_headers(node)
                .into_iter()
                .chain(self.check_symbol_versions(node))
                .chain(self.check_symbols(node));
            findings.extend(faults.map(|finding| finding.at_most(max_severity)));
        }
        findings.extend(self.check_cuda_majors());
        findings.extend(self.check_component_versions());
        findings
    }

    /// Returns whether `node` is checked with this root, and not left to PyTorch's own check.
    pub(super) fn is_checked(&self, node: &Node) -> bool {
        let is_loaded_by_torch = |node: &Node| {
            node.chosen.as_ref().is_some_and(|chosen| matches!(chosen.via, Via::Import(_)))
        };
        !self.skips_torch || !is_loaded_by_torch(node) && !is_loaded_by_torch(self.parent(node))
    }

    /// Returns the first node that needs `node`.
    pub(super) fn parent(&self, node: &Node) -> &Node {
        self.graph.parent_of(node)
    }

    /// Reports a library that is missing, damaged, a stub, found only if its package loads it
    /// first, or not what its name says.
    fn check_library(&self, node: &Node) -> Option<Finding> {
        let name = &node.name;
        let Some(chosen) = &node.chosen else { return Some(self.missing_library(node)) };
        let (path, via) = (chosen.path.display(), &chosen.via);
        if let Some(defect) = &node.defect {
            let message = format!("{path}, which the loader finds for {name} by {via}, {defect}");
            return Some(
                Code::FileDamaged
                    .error(message)
                    .advice("reinstall the package that this file came from, or remove the file"),
            );
        }
        let cuda = node.cuda?;
        let code =
            if cuda.entry.tie == Tie::Driver { Code::DriverStub } else { Code::LibraryShadowed };
        if let Some(stub) = driver::stub_on_search_path(code, chosen) {
            return Some(stub);
        }
        if *via == Via::Package {
            let message = format!(
                "{} needs {name}, and finds {path} only if its package has loaded that first",
                self.parent(node).name
            );
            return Some(
                Code::LibraryUnreachable
                    .info(message)
                    .for_component(cuda.entry)
                    .fix(Fix::add_to_search_path(&chosen.path)),
            );
        }
        let soname = node.module.as_ref()?.links.soname.as_ref()?;
        let actual = identify_library(soname, Os::Linux);
        let major_of = |name: LibraryName| name.version.map(|version| version.major());
        let is_same = actual.is_some_and(|actual| {
            actual.entry == cuda.entry
                && major_of(cuda).is_none_or(|major| Some(major) == major_of(actual))
        });
        let message = format!("{path} is really {soname}, under another library's name");
        (!is_same).then(|| {
            Code::SonameMismatch
                .error(message)
                .advice(format_args!("remove it, and install the real {name}"))
        })
    }

    pub(super) fn open(&self, path: &Path) -> Option<Rc<Module>> {
        self.modules.open(&self.machine.system, path).ok()
    }

    pub(super) fn has_soname(&self, path: &Path, name: &str) -> bool {
        let soname = self.open(path).and_then(|module| module.links.soname.clone());
        soname.as_deref().unwrap_or(files::name_of(path)).eq_ignore_ascii_case(name)
    }

    /// Warns if the graph has libraries of more than one CUDA major.
    fn check_cuda_majors(&self) -> Vec<Finding> {
        let by_major: BTreeMap<_, _> = self
            .graph
            .nodes
            .iter()
            .rev()
            .filter_map(|node| Some((node.cuda?.cuda()?, node)))
            .collect();
        let mut findings = Vec::new();
        if by_major.len() > 1 {
            let descriptions: Vec<_> = by_major
                .iter()
                .map(|(major, node)| {
                    format!("CUDA {major} ({} for {})", node.name, self.parent(node).name)
                })
                .collect();
            let message = format!("one process would load {}", descriptions.join(" and "));
            findings.push(
                Code::MixedVersions
                    .warning(message)
                    .advice("get builds that are all for one CUDA major"),
            );
        }
        findings
    }
}
