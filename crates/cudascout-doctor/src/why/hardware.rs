//! Collects what a file, and the libraries that it loads, need of the GPUs and the driver.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Version, distinct};
use cudascout_binary::fatbin::{self, Contents};
use cudascout_binary::graph::{Module, Node};
use cudascout_binary::{Binary, StaticRuntime};
use cudascout_catalog::Tie;
use cudascout_engine::{Found, site_packages_of};
use cudascout_hardware::Incompatibility;

use super::faults::Faults;
use super::gpu_code::CodeAudit;
use crate::demands::{Demands, Subject};
use crate::finding::{Code, Finding};
use crate::machine::Machine;

/// Collects the CUDA majors that files need, and checks the GPU code of all but NVIDIA's libraries.
#[derive(Default)]
pub struct HardwareAudit {
    pub demands: Demands,
    pub code: CodeAudit,
    /// The CUDA major of each file that was seen, by its real path.
    majors: HashMap<PathBuf, Option<u32>>,
    /// Whether each checked file has code for every GPU, by its real path.
    code_seen: HashMap<PathBuf, bool>,
}

impl HardwareAudit {
    /// Adds the files of one graph. Returns a note for each file whose CUDA release cannot be read.
    pub fn add(&mut self, faults: &Faults<'_>) -> Vec<Finding> {
        let (Faults { machine, graph, .. }, mut findings) = (faults, Vec::new());
        if !machine.hardware.is_known() {
            return findings;
        }
        let majors = distinct(
            graph.nodes.iter().filter_map(|node| self.major_of(machine, node, &mut findings)),
        );
        majors
            .iter()
            .for_each(|major| self.demands.add(*major, Subject::File(graph.nodes[0].name.clone())));

        let Some(gpus) = self.gpus_to_judge(machine, &majors) else { return findings };
        let others = graph
            .nodes
            .iter()
            .filter(|node| !is_cuda_component(node) && faults.is_checked(node))
            .filter_map(|node| node.module.as_ref());
        others.for_each(|module| self.add_code(machine, &module.real, &gpus));
        findings
    }

    /// Returns the GPUs that all of `majors` support. Returns `None` if one of these CUDA majors
    /// cannot run at all, since missing GPU code is then only a symptom.
    pub fn gpus_to_judge(&mut self, machine: &Machine, majors: &[u32]) -> Option<Vec<u32>> {
        let mut gpus = machine.hardware.compute_capabilities();
        for incompatibility in majors
            .iter()
            .flat_map(|major| machine.hardware.incompatibilities(Version::new(&[*major])))
        {
            match incompatibility {
                Incompatibility::Dropped(dropped)
                    if dropped.len() < machine.hardware.gpus.len() =>
                {
                    self.code.dropped.extend(dropped.iter().map(|gpu| gpu.number));
                    gpus.retain(|number| !self.code.dropped.contains(number));
                }
                incompatibility if incompatibility.is_fatal() => return None,
                _ => {}
            }
        }
        Some(gpus)
    }

    /// Checks the GPU code in one file, unless the file has been checked already.
    pub fn add_code(&mut self, machine: &Machine, path: &Path, gpus: &[u32]) {
        let gpus: Vec<_> =
            if gpus.is_empty() { vec![None] } else { gpus.iter().copied().map(Some).collect() };
        match self.code_seen.get(path) {
            // The file passed with another package, and counts as working code for this one too.
            Some(true) => self.code.record_file(path),
            Some(false) => {}
            None => {
                let runs_on_all = self.code.add(
                    path,
                    &Contents::of_sections(path),
                    &gpus,
                    machine.hardware.driver,
                );
                self.code_seen.insert(path.to_owned(), runs_on_all);
            }
        }
    }

    /// Returns the CUDA major of a loaded file, from its soname, its installation or its static
    /// runtime. One of NVIDIA's libraries is also recorded, to be checked against the GPU later.
    fn major_of(
        &mut self,
        machine: &Machine,
        node: &Node,
        findings: &mut Vec<Finding>,
    ) -> Option<u32> {
        let by_name = node.cuda.and_then(|name| name.cuda());
        let Some(module) = &node.module else { return by_name };
        if let Some(known) = self.majors.get(&module.real) {
            return *known;
        }
        let major = match node.cuda {
            Some(name) if name.entry.tie == Tie::Driver => None,
            Some(name) => {
                let found = machine.identify(name.entry, &module.real);
                let by_files = found.as_ref().and_then(Found::cuda).map(|release| release.major());
                if let Some(found) = found {
                    self.demands.add_library(found);
                }
                by_name.or(by_files)
            }
            None => match static_runtime(node, module) {
                Some(StaticRuntime::Release(release)) => Some(release.major()),
                Some(StaticRuntime::Unknown) => {
                    let message = format!(
                        "{} has the CUDA runtime linked statically, and its release cannot be read",
                        node.name
                    );
                    findings.push(Code::Unchecked.info(message));
                    None
                }
                None => None,
            },
        };
        self.majors.insert(module.real.clone(), major);
        major
    }
}

/// Returns the CUDA runtime that is statically linked into a file, if any. Searching a file is
/// slow, so only the root and the libraries with GPU code are searched.
fn static_runtime(node: &Node, module: &Module) -> Option<StaticRuntime> {
    let links_runtime =
        node.needs.iter().any(|(need, _)| need.name().to_ascii_lowercase().contains("cudart"));
    if links_runtime {
        return None;
    }
    let binary = Binary::open(&module.real).ok()?;
    if node.needed_by.is_none() || fatbin::has_gpu_code(&binary) {
        binary.static_runtime()
    } else {
        None
    }
}

/// Returns whether a file is one of NVIDIA's libraries: one that the catalog lists, or any library
/// in NVIDIA's wheels, which also hold plug-ins.
fn is_cuda_component(node: &Node) -> bool {
    let is_in_wheel = |module: &Rc<Module>| site_packages_of(&module.real).is_some();
    node.cuda.is_some() || node.module.as_ref().is_some_and(is_in_wheel)
}
