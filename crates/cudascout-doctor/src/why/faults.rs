//! What would go wrong, given what the loader would do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Os, Version, Via, files};
use cudascout_binary::graph::{Graph, Module, Modules, Node};
use cudascout_catalog::compat::Driver;
use cudascout_catalog::{LibraryName, Package, Tie, identify_library};
use cudascout_engine::Found;
use cudascout_engine::prelude::*;

use crate::finding::{Code, Finding, some_of};
use crate::fix::Fix;
use crate::severity::Severity;
use crate::{Machine, driver};

/// One root file's graph, and what is known around them.
pub struct Faults<'a> {
    pub machine: &'a Machine,
    pub modules: &'a Modules,
    pub graph: &'a Graph,
    /// The other binaries of the folder or the Python package that the root is in.
    pub siblings: &'a [PathBuf],
    pub is_in_python: bool,
    /// The root may never be loaded, or only after code that prepares for it.
    pub is_one_of_many: bool,
}

impl Faults<'_> {
    pub fn all(&self) -> Vec<Finding> {
        let mut findings: Vec<_> =
            self.graph.nodes.iter().skip(1).filter_map(|node| self.of_file(node)).collect();
        findings.extend(self.graph.nodes.iter().flat_map(|node| self.of_symbols(node)));
        findings.extend(self.of_majors());
        findings.extend(self.of_families());
        findings
    }

    fn asker(&self, node: &Node) -> &Node {
        &self.graph.nodes[node.needed_by.unwrap_or(0)]
    }

    fn of_file(&self, node: &Node) -> Option<Finding> {
        let name = &node.name;
        let Some(winner) = &node.winner else { return Some(self.of_absence(node)) };
        let (path, via) = (winner.path.display(), &winner.via);
        if let Some(defect) = &node.defect {
            let message = format!("{path}, which the loader takes for {name} by {via}, {defect}");
            return Some(Code::FileDamaged.error(message).advice("install it again, or remove it"));
        }
        let cuda = node.cuda?;
        let code =
            if cuda.entry.tie == Tie::Driver { Code::DriverStub } else { Code::LibraryShadowed };
        if let Some(stub) = driver::stub_in_reach(code, winner) {
            return Some(stub);
        }
        if *via == Via::Package {
            let message = format!(
                "{} needs {name}, and finds {path} only if its package has loaded that first",
                self.asker(node).name
            );
            return Some(Code::LibraryUnreachable.info(message).fix(Fix::reach(&winner.path)));
        }
        let soname = node.module.as_ref()?.links.soname.as_ref()?;
        let real = identify_library(soname, Os::Linux);
        let generation = |name: LibraryName| name.version.map(|version| version.major());
        let is_same = real.is_some_and(|real| {
            real.entry == cuda.entry
                && generation(cuda).is_none_or(|ours| Some(ours) == generation(real))
        });
        let message = format!("{path} is really {soname}, under another library's name");
        (!is_same).then(|| {
            Code::SonameMismatch
                .error(message)
                .advice(format_args!("remove it, and install the real {name}"))
        })
    }

    /// Tells a library that is nowhere from one that is only out of reach.
    fn of_absence(&self, node: &Node) -> Finding {
        let (name, asker) = (&node.name, &self.asker(node).name);
        let needs = if node.is_late {
            format!("{asker} opens {name} on first use")
        } else {
            format!("{asker} needs {name}")
        };
        let Some(cuda) = node.cuda else {
            let finding = match self.siblings.iter().find(|sibling| files::name_of(sibling) == name)
            {
                Some(copy) => Code::LibraryUnreachable
                    .error(format!("{needs}; {} is out of the loader's reach", copy.display()))
                    .fix(Fix::reach(copy)),
                None => Code::LibraryMissing
                    .error(format!("{needs}, which is no CUDA library, and was not found")),
            };
            // Wheels carry plug-ins for networks and launchers that few machines have.
            let is_nvidias = self.graph.nodes[0]
                .path()
                .is_some_and(|root| root.iter().any(|part| part == "nvidia"));
            let is_plug_in = self.is_one_of_many && (self.is_in_python || is_nvidias);
            return finding.at_most(if is_plug_in { Severity::Info } else { Severity::Error });
        };
        if cuda.entry.tie == Tie::Driver {
            return match &self.machine.driver {
                Some(found) => driver::out_of_reach(found.path()),
                None => driver::missing(self.machine),
            };
        }
        let copies = self.machine.copies_of(cuda.entry);

        let major =
            cuda.cuda().or_else(|| self.graph.nodes.iter().find_map(|node| node.cuda?.cuda()));
        let beside = self
            .asker(node)
            .path()
            .map(|asker| asker.with_file_name(name))
            .filter(|beside| beside.exists());
        let is_it = |copy: &&Found| {
            self.has_soname(copy.path(), name)
                && copy.cuda().zip(major).is_none_or(|(ours, theirs)| ours.major() == theirs)
        };
        let (path, fix) = match (
            copies.iter().find(is_it),
            beside.or_else(|| self.siblings.iter().find(|s| files::name_of(s) == name).cloned()),
        ) {
            (Some(copy), _) if !name.contains(".so") => {
                (copy.path().to_owned(), Fix::reach(copy.path()))
            }
            (Some(copy), _) => (
                copy.path().to_owned(),
                Fix::use_toolkit(self.machine, copy.cuda().map(|release| release.major())),
            ),
            (None, Some(beside)) => (beside.clone(), Fix::reach(&beside)),
            (None, None) => {
                // cuDNN 8 and 9 name their sub-libraries differently, so look for other copies of
                // the main library.
                let leader = self.asker(node).cuda.filter(|_| node.is_late && copies.is_empty());
                return self.of_nowhere(
                    &needs,
                    cuda,
                    major,
                    &leader.map_or(copies, |leader| self.machine.copies_of(leader.entry)),
                );
            }
        };
        let finding = Code::LibraryUnreachable.error(format!(
            "{needs}; {} is on disk, but out of the loader's reach",
            path.display()
        ));
        // A package's Python code often loads such libraries by path before they are needed.
        finding.fix(fix).at_most(if self.is_one_of_many && node.is_late {
            Severity::Info
        } else {
            Severity::Error
        })
    }

    fn of_nowhere(
        &self,
        needs: &str,
        cuda: LibraryName,
        major: Option<u32>,
        others: &[Found],
    ) -> Finding {
        let others: Vec<_> = others.iter().map(|copy| copy.path().display()).collect();
        let others = if others.is_empty() {
            String::new()
        } else {
            format!("; there is only {}", some_of(&others))
        };
        let finding =
            Code::LibraryMissing.error(format!("{needs}, which is not on this machine{others}"));
        let selected = self.machine.release();
        let release = selected
            .filter(|ours| major.is_none_or(|major| major == ours.major()))
            .or(major.map(|major| Version::new(&[major])));
        let cannot_run =
            |driver: &Driver| major.is_some_and(|major| driver.runs(major) == Some(false));
        if let Some((driver, major)) = self.machine.hardware.driver.filter(cannot_run).zip(major) {
            return finding.advice(format_args!(
                "the driver {driver} cannot run CUDA {major}: get a build for an older CUDA"
            ));
        }
        let generation = cuda
            .version
            .filter(|_| cuda.entry.component.name == "cudnn")
            .map(|version| version.major());
        // cuDNN 8 ended with CUDA 12.
        let release = release
            .filter(|release| generation != Some(8) || release.major() <= 12)
            .or(generation.map(|_| Version::new(&[12])));
        let package = self.machine.package_for(cuda.entry, release).map(|package| Package {
            series: generation.map(|number| Version::new(&[number])).or(package.series),
            ..package
        });
        finding.fix(package.map(|package| Fix::Install(vec![package])))
    }

    pub(super) fn open(&self, path: &Path) -> Option<Rc<Module>> {
        self.modules.open(&self.machine.system, path).ok()
    }

    pub(super) fn has_soname(&self, path: &Path, name: &str) -> bool {
        let soname = self.open(path).and_then(|module| module.links.soname.clone());
        soname.as_deref().unwrap_or(files::name_of(path)).eq_ignore_ascii_case(name)
    }

    fn of_majors(&self) -> Vec<Finding> {
        let by_major: BTreeMap<_, _> = self
            .graph
            .nodes
            .iter()
            .rev()
            .filter_map(|node| Some((node.cuda?.cuda()?, node)))
            .collect();
        let mut findings = Vec::new();
        if by_major.len() > 1 {
            let each: Vec<_> = by_major
                .iter()
                .map(|(major, node)| {
                    format!("CUDA {major} ({} for {})", node.name, self.asker(node).name)
                })
                .collect();
            let message = format!("one process would hold {}", each.join(" and "));
            findings.push(
                Code::MixedVersions
                    .warning(message)
                    .advice("get builds that are all for one CUDA major"),
            );
        }
        findings
    }
}
