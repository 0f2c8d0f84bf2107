//! Libraries that the loader does not find: whether they matter, and whether they are on disk.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_binary::graph::{Need, Node};
use cudascout_binary::{Binary, StaticRuntime, fatbin};
use cudascout_catalog::compat::Driver;
use cudascout_catalog::{LibraryName, Tie, Versioning};
use cudascout_engine::Found;
use cudascout_inspect::is_part_of_glibc;

use super::faults::Faults;
use crate::driver;
use crate::finding::{Code, Finding, some_of};
use crate::fix::Fix;
use crate::severity::Severity;

impl Faults<'_> {
    pub(super) fn of_absence(&self, node: &Node) -> Finding {
        let (name, asker) = (&node.name, self.asker(node));
        let needs = match self.graph.need_for(node) {
            Some(Need::Companion(_) | Need::Opened(_)) => {
                format!("{} opens {name} on first use", asker.name)
            }
            _ => format!("{} needs {name}", asker.name),
        };
        let finding = match node.cuda {
            None => return self.of_other_library(node, &needs),
            Some(cuda) if cuda.entry.tie == Tie::Driver => match &self.machine.driver {
                Some(_)
                    if cuda.entry.name != "cuda"
                        && self.machine.copies_of(cuda.entry).is_empty() =>
                {
                    return self.of_other_library(node, &needs);
                }
                Some(found) => return driver::out_of_reach(found.path()),
                None => return driver::missing(self.machine),
            },
            Some(cuda) => self.of_cuda_library(node, cuda, &needs).about(cuda.entry),
        };
        let worst = match self.graph.need_for(node) {
            Some(Need::Opened(_)) if is_missing_option(node) => Severity::Info,
            // Without GPU code of its own, it may only be looking for what there is.
            Some(Need::Opened(_))
                if !binary_of(asker).is_some_and(|it| fatbin::has_gpu_code(&it)) =>
            {
                Severity::Warning
            }
            // A package's Python code often loads such libraries by path before they are needed.
            Some(Need::Companion(_))
                if self.is_one_of_many && finding.code == Code::LibraryUnreachable =>
            {
                Severity::Info
            }
            _ => Severity::Error,
        };
        Finding { library: Some(name.clone()), ..finding.at_most(worst) }
    }

    /// Whether a node is, or is only needed by, a plug-in for an add-on that is not installed.
    pub(super) fn is_unused(&self, node: &Node) -> bool {
        let mut askers =
            std::iter::successors(Some(node), |node| Some(&self.graph.nodes[node.needed_by?]));
        askers.any(|node| self.add_on_lacked_by(node).is_some())
    }

    /// The note that a node is such a plug-in.
    pub(super) fn of_plug_in(&self, node: &Node) -> Option<Finding> {
        let add_on = self.add_on_lacked_by(node)?;
        let finding = self.of_absence(add_on).at_most(Severity::Info);
        Some(Finding { message: format!("optional: {}", finding.message), ..finding })
    }

    fn add_on_lacked_by(&self, node: &Node) -> Option<&Node> {
        let is_plug_in = self
            .graph
            .need_for(node)
            .map_or(self.is_plug_in, |need| matches!(need, Need::PlugIn(_)));
        let linked =
            node.needs.iter().filter(|(need, _)| is_plug_in && matches!(need, Need::Linked(_)));
        linked.map(|(_, index)| &self.graph.nodes[*index]).find(|needed| is_missing_option(needed))
    }

    fn of_other_library(&self, node: &Node, needs: &str) -> Finding {
        let finding = match self.copy_nearby(node) {
            Some(copy) => Code::LibraryUnreachable
                .error(format!(
                    "{needs}; {} is out of the loader's reach{}",
                    copy.display(),
                    self.blame(node, &copy)
                ))
                .fix(Fix::reach(&copy)),
            None => Code::LibraryMissing
                .error(format!("{needs}, which was not found{}", self.trace_of_repair(&node.name)))
                .fix(driver::advice_for_part(self.machine, &node.name).map(Fix::Advice)),
        };
        // Wheels carry plug-ins for networks and launchers that few machines have.
        let is_nvidias =
            self.graph.nodes[0].path().is_some_and(|root| root.iter().any(|part| part == "nvidia"));
        let is_plug_in = self.is_one_of_many
            && (self.is_in_python || is_nvidias)
            && (!self.is_imported || node.is_late || is_part_of_glibc(&node.name));
        let worst = if is_plug_in { Severity::Info } else { Severity::Error };
        Finding { library: Some(node.name.clone()), ..finding.at_most(worst) }
    }

    /// Tells a library that is nowhere from one that is only out of reach.
    fn of_cuda_library(&self, node: &Node, cuda: LibraryName, needs: &str) -> Finding {
        let (name, copies) = (&node.name, self.machine.copies_of(cuda.entry));
        let major = cuda.cuda().or_else(|| self.major_of_root());
        // No wheel has `libnvrtc.so`, but a home has a link of that name.
        let is_for_linkers = name.ends_with(".so");
        let is_it = |copy: &&Found| {
            (is_for_linkers || self.has_soname(copy.path(), name))
                && copy.cuda().zip(major).is_none_or(|(ours, theirs)| ours.major() == theirs)
        };
        let beside = self.asker(node).path().map(|asker| asker.with_file_name(name));
        // A toolkit of another major does not list the environment's wheels, but Python's packages use them.
        let installed = self.machine.installed_library(name).filter(|_| self.is_in_python);
        let own = beside
            .as_deref()
            .filter(|beside| beside.exists())
            .or(self.sibling_named(name))
            .or(installed.as_deref());
        let (path, fix) = match (copies.iter().find(is_it), own) {
            (Some(copy), _) if !name.contains(".so") => (copy.path(), Fix::reach(copy.path())),
            (Some(copy), _) => (
                copy.path(),
                Fix::use_toolkit(self.machine, copy.cuda().map(|release| release.major())),
            ),
            (None, Some(own)) => (own, Fix::reach(own)),
            (None, None) => {
                // cuDNN 8 and 9 name their sub-libraries differently, so look for other copies of
                // the main library.
                let leader = self.asker(node).cuda.filter(|_| node.is_late && copies.is_empty());
                let others = leader.map_or(copies, |leader| self.machine.copies_of(leader.entry));
                let finding = self.of_nowhere(needs, cuda, major, &others);
                return Finding {
                    message: finding.message.clone() + &self.trace_of_repair(name),
                    ..finding
                };
            }
        };
        let message = format!(
            "{needs}; {} is on disk, but out of the loader's reach{}",
            path.display(),
            self.blame(node, path)
        );
        Finding {
            out_of_reach: Some(path.to_owned()),
            ..Code::LibraryUnreachable.error(message).fix(fix)
        }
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
        let cannot_run =
            |driver: &Driver| major.is_some_and(|major| driver.runs(major) == Some(false));
        if let Some((driver, major)) = self.machine.hardware.driver.filter(cannot_run).zip(major) {
            return finding.advice(format_args!(
                "the driver {driver} cannot run CUDA {major}: get a build for an older CUDA"
            ));
        }
        // An add-on's soname has its own major, and the newest may be another.
        let component = cuda.entry.component;
        let generation = cuda
            .version
            .filter(|_| component.versioning == Versioning::Separate)
            .map(|version| version.major());
        let release = match (self.machine.release_of(major), component.name, generation) {
            // cuDNN 8 ended with CUDA 12.
            (release, "cudnn", Some(8)) => {
                release.filter(|it| it.major() <= 12).or(Some(Version::new(&[12])))
            }
            // NVRTC opens the builtins of its very release.
            _ if cuda.entry.name == "nvrtc-builtins" && cuda.version.is_some() => {
                cuda.version.map(|version| version.release())
            }
            (release, ..) => release,
        };
        match release {
            Some(release) => finding.fix(Fix::install(self.machine, cuda.entry, release, generation.map(|number| Version::new(&[number])))),
            None => finding.advice(format_args!("install {} for the CUDA major that the file was built with, which it does not tell", component.name)),
        }
    }

    fn major_of_root(&self) -> Option<u32> {
        let of_runtime = || match binary_of(&self.graph.nodes[0])?.static_runtime()? {
            StaticRuntime::Release(release) => Some(release.major()),
            StaticRuntime::Unknown => None,
        };
        self.graph
            .nodes
            .iter()
            .find_map(|node| node.cuda?.cuda())
            .or(self.major)
            .or_else(of_runtime)
    }

    fn sibling_named(&self, name: &str) -> Option<&Path> {
        self.siblings.iter().map(AsRef::as_ref).find(|sibling| files::name_of(sibling) == name)
    }
}

fn is_missing_option(node: &Node) -> bool {
    node.winner.is_none() && node.cuda.is_some_and(|name| name.entry.component.is_optional())
}

fn binary_of(node: &Node) -> Option<Binary> {
    Binary::open(&node.module.as_ref()?.real).ok()
}
