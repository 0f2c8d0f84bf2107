//! Findings for libraries that the loader does not find: how much each matters, and whether a copy
//! is elsewhere on disk.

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
use crate::finding::{Code, Finding, short_list};
use crate::fix::Fix;
use crate::severity::Severity;

impl Faults<'_> {
    /// Returns the finding for a library that the loader does not find.
    pub(super) fn missing_library(&self, node: &Node) -> Finding {
        let (name, parent) = (&node.name, self.parent(node));
        let needs = match self.graph.need_for(node) {
            Some(Need::Companion(_) | Need::Opened(_)) => {
                format!("{} opens {name} on first use", parent.name)
            }
            _ => format!("{} needs {name}", parent.name),
        };
        let finding = match node.cuda {
            None => return self.missing_other_library(node, &needs),
            Some(cuda) if cuda.entry.tie == Tie::Driver => match &self.machine.driver {
                Some(_)
                    if cuda.entry.name != "cuda"
                        && self.machine.copies_of(cuda.entry).is_empty() =>
                {
                    return self.missing_other_library(node, &needs);
                }
                Some(found) => return driver::not_on_search_path(found.path()),
                None => return driver::missing(self.machine),
            },
            Some(cuda) => self.missing_cuda_library(node, cuda, &needs).for_component(cuda.entry),
        };
        let max_severity = match self.graph.need_for(node) {
            Some(Need::Opened(_)) if is_missing_add_on(node) => Severity::Info,
            // A file without GPU code may only be testing whether the library is installed.
            Some(Need::Opened(_))
                if !binary_of(parent).is_some_and(|it| fatbin::has_gpu_code(&it)) =>
            {
                Severity::Warning
            }
            // A package's Python code often loads libraries such as cuDNN's sub-libraries by path
            // first.
            Some(Need::Companion(_))
                if self.is_one_of_many && finding.code == Code::LibraryUnreachable =>
            {
                Severity::Info
            }
            _ => Severity::Error,
        };
        Finding { library: Some(name.clone()), ..finding.at_most(max_severity) }
    }

    /// Returns whether a file is an optional plug-in whose add-on library, such as TensorRT, is not
    /// installed, or was added to the graph by such a plug-in.
    pub(super) fn is_unused(&self, node: &Node) -> bool {
        let mut ancestors =
            std::iter::successors(Some(node), |node| Some(&self.graph.nodes[node.needed_by?]));
        ancestors.any(|node| self.missing_add_on_of(node).is_some())
    }

    /// Returns a note if `node` is an optional plug-in whose add-on library is not installed.
    pub(super) fn note_unused_plug_in(&self, node: &Node) -> Option<Finding> {
        let add_on = self.missing_add_on_of(node)?;
        let finding = self.missing_library(add_on).at_most(Severity::Info);
        Some(Finding { message: format!("optional: {}", finding.message), ..finding })
    }

    /// If `node` is a plug-in, returns an optional CUDA library that it links and that is missing.
    fn missing_add_on_of(&self, node: &Node) -> Option<&Node> {
        let is_plug_in = self
            .graph
            .need_for(node)
            .map_or(self.is_plug_in, |need| matches!(need, Need::PlugIn(_)));
        let linked =
            node.needs.iter().filter(|(need, _)| is_plug_in && matches!(need, Need::Linked(_)));
        linked.map(|(_, index)| &self.graph.nodes[*index]).find(|needed| is_missing_add_on(needed))
    }

    /// Returns the finding for a missing library that is not from a CUDA toolkit. `needs` starts
    /// the message.
    fn missing_other_library(&self, node: &Node, needs: &str) -> Finding {
        let finding = match self.copy_nearby(node) {
            Some(copy) => Code::LibraryUnreachable
                .error(format!(
                    "{needs}; {} is not on the loader's search path{}",
                    copy.display(),
                    self.search_path_hint(node, &copy)
                ))
                .fix(Fix::add_to_search_path(&copy)),
            None => Code::LibraryMissing
                .error(format!("{needs}, which was not found{}", self.auditwheel_hint(&node.name)))
                .fix(driver::advice_for_driver_library(self.machine, &node.name).map(Fix::Advice)),
        };
        // Wheels carry plug-ins for networks and launchers that few machines have.
        let is_cuda_component =
            self.graph.nodes[0].path().is_some_and(|root| root.iter().any(|part| part == "nvidia"));
        let is_plug_in = self.is_one_of_many
            && (self.is_in_python || is_cuda_component)
            && (!self.is_imported || node.is_lazy || is_part_of_glibc(&node.name));
        let max_severity = if is_plug_in { Severity::Info } else { Severity::Error };
        Finding { library: Some(node.name.clone()), ..finding.at_most(max_severity) }
    }

    /// Returns the finding for a CUDA library that the loader does not find. It says whether the
    /// library is not installed, or is only off the search path. `needs` starts the message.
    fn missing_cuda_library(&self, node: &Node, cuda: LibraryName, needs: &str) -> Finding {
        let (name, copies) = (&node.name, self.machine.copies_of(cuda.entry));
        let major = cuda.cuda().or_else(|| self.major_of_root());
        // For an unversioned name such as `libnvrtc.so`, any copy counts. No wheel has that name,
        // but the toolkit folder that `cudascout env` sets up has a symlink of it.
        let is_unversioned = name.ends_with(".so");
        let is_wanted_copy = |copy: &&Found| {
            (is_unversioned || self.has_soname(copy.path(), name))
                && copy.cuda().zip(major).is_none_or(|(release, major)| release.major() == major)
        };
        let beside = self.parent(node).path().map(|parent| parent.with_file_name(name));
        // If the selected toolkit is of another CUDA major, `copies` leaves out the environment's
        // wheels, which Python packages still use.
        let installed = if self.is_in_python { self.machine.installed_library(name) } else { None };
        let nearby = beside
            .as_deref()
            .filter(|beside| beside.exists())
            .or(self.sibling_named(name))
            .or(installed.as_deref());
        let (path, fix) = match (copies.iter().find(is_wanted_copy), nearby) {
            (Some(copy), _) if !name.contains(".so") => {
                (copy.path(), Fix::add_to_search_path(copy.path()))
            }
            (Some(copy), _) => (
                copy.path(),
                Fix::use_toolkit(self.machine, copy.cuda().map(|release| release.major())),
            ),
            (None, Some(nearby)) => (nearby, Fix::add_to_search_path(nearby)),
            (None, None) => {
                // cuDNN 8 and 9 name their sub-libraries differently, so look for other copies of
                // the main library.
                let main_library =
                    self.parent(node).cuda.filter(|_| node.is_lazy && copies.is_empty());
                let others = main_library
                    .map_or(copies, |main_library| self.machine.copies_of(main_library.entry));
                let finding = self.not_installed(needs, cuda, major, &others);
                return Finding {
                    message: finding.message.clone() + &self.auditwheel_hint(name),
                    ..finding
                };
            }
        };
        let message = format!(
            "{needs}; {} is on disk, but not on the loader's search path{}",
            path.display(),
            self.search_path_hint(node, path)
        );
        Finding {
            unreachable_copy: Some(path.to_owned()),
            ..Code::LibraryUnreachable.error(message).fix(fix)
        }
    }

    /// Returns the finding for a CUDA library that is not installed. `others` are its copies of
    /// other versions, and `major` is the CUDA major that is needed.
    fn not_installed(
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
            format!("; there is only {}", short_list(&others))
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
        // The soname of an add-on such as cuDNN has the add-on's own major version. The fix must
        // ask for that version, since the newest may have another.
        let component = cuda.entry.component;
        let add_on_major = cuda
            .version
            .filter(|_| component.versioning == Versioning::Separate)
            .map(|version| version.major());
        let release = match (self.machine.release_of(major), component.name, add_on_major) {
            // There is no cuDNN 8 for any CUDA after 12.
            (release, "cudnn", Some(8)) => {
                release.filter(|it| it.major() <= 12).or(Some(Version::new(&[12])))
            }
            // NVRTC opens only the builtins of exactly its own release.
            _ if cuda.entry.name == "nvrtc-builtins" && cuda.version.is_some() => {
                cuda.version.map(|version| version.release())
            }
            (release, ..) => release,
        };
        match release {
            Some(release) => finding.fix(Fix::install(
                self.machine,
                cuda.entry,
                release,
                add_on_major.map(|number| Version::new(&[number])),
            )),
            None => finding.advice(format_args!(
                "install {} for the CUDA major that the file was built with, which could not be \
                 read from the file",
                component.name
            )),
        }
    }

    /// Returns the CUDA major that the root file is built for, going by the sonames in its graph,
    /// the files checked with it, or its static runtime.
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

/// Returns whether `node` is an optional CUDA library, such as NCCL, that was not found.
fn is_missing_add_on(node: &Node) -> bool {
    node.chosen.is_none() && node.cuda.is_some_and(|name| name.entry.component.is_optional())
}

fn binary_of(node: &Node) -> Option<Binary> {
    Binary::open(&node.module.as_ref()?.real).ok()
}
