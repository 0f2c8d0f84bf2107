//! Libraries of one component, such as cuBLAS and cuBLASLt, must be of one version. Two versions
//! have the same symbols, so they load together, and fail only when they are used.

use std::path::Path;

use cudascout_base::files;
use cudascout_binary::graph::Node;
use cudascout_catalog::{Group, Tie, identify_library};

use super::faults::Faults;
use crate::finding::{Code, Finding};
use crate::severity::Severity;

impl Faults<'_> {
    /// Reports each component whose libraries would be loaded in different versions.
    pub(super) fn check_component_versions(&self) -> Vec<Finding> {
        let nodes = &self.graph.nodes;
        let pairs = nodes
            .iter()
            .filter(|node| self.is_checked(node))
            .flat_map(|node| node.needs.iter().map(move |(_, member)| (node, &nodes[*member])));
        // Each component gets one finding, however many of its libraries differ.
        let mut reported = Vec::new();
        let mut findings = Vec::new();
        for (library, member) in pairs {
            let Some(family) = library.cuda.map(|name| name.entry.component.name) else { continue };
            let is_of_family = member.cuda.is_some_and(|name| {
                name.entry.component.name == family && name.entry.tie != Tie::Driver
            });
            if is_of_family
                && !reported.contains(&family)
                && let Some(finding) = self.compare_versions(library, member)
            {
                reported.push(family);
                findings.push(finding);
            }
        }
        findings
    }

    /// Reports if `library` and `member`, a library of the same component that it loads, differ in
    /// version.
    fn compare_versions(&self, library: &Node, member: &Node) -> Option<Finding> {
        let (library_path, member_path) =
            (&library.module.as_ref()?.real, &member.module.as_ref()?.real);
        let (entry, chosen) = (library.cuda?.entry, member.chosen.as_ref()?);
        let neighbour_path = library_path.with_file_name(&member.name);
        let neighbour = self.open(&neighbour_path);
        let in_name = |real: &Path| {
            identify_library(files::name_of(real), self.machine.system.target().os())
                .and_then(|name| name.full_version())
        };
        let versions_in_names = in_name(library_path).zip(in_name(member_path));
        // Files in one folder are assumed to be of one version, unless their names say otherwise.
        let is_neighbour =
            neighbour.as_ref().is_some_and(|neighbour| neighbour.real == *member_path);
        let version = |node: &Node, real| self.machine.identify(node.cuda?.entry, real)?.version();
        let versions = versions_in_names.or_else(|| {
            (!is_neighbour)
                .then(|| version(library, library_path).zip(version(member, member_path)))?
        });

        // NVRTC's builtins work with any patch of their release, so two numbers are compared.
        let precision = if entry.group() == Some(Group::Nvrtc) { 2 } else { 3 };
        let (path, via) = (chosen.path.display(), &chosen.via);
        let finding = match versions {
            Some((library_version, member_version))
                if library_version
                    .numbers()
                    .iter()
                    .zip(member_version.numbers())
                    .take(precision)
                    .any(|(a, b)| a != b) =>
            {
                let message = format!(
                    "{} is version {library_version}, but gets version {member_version} of {} \
                     from {path}, found by {via}",
                    library.name, member.name
                );
                // NVIDIA documents that the libraries of a group, such as cuDNN's, must match.
                Code::MixedVersions.error(message).at_most(if entry.group().is_some() {
                    Severity::Error
                } else {
                    Severity::Warning
                })
            }
            Some((library_version, member_version))
                if library_version.minor().and(member_version.minor()).is_some() =>
            {
                return None;
            }
            _ if size_of_file(&neighbour.as_ref()?.real) == size_of_file(member_path) => {
                return None;
            }
            _ => Code::MixedVersions.warning(format!(
                "{} loads {path}, found by {via}, which is another build than the one beside it",
                library.name
            )),
        };
        // If the mismatch leaves a symbol undefined, the finding for that symbol reports it
        // already.
        let is_reported = self.graph.undefined(library).iter().any(|import| {
            member
                .shadowed
                .iter()
                .filter_map(|copy| self.open(&copy.path))
                .any(|module| module.exports(&import.name))
        });
        (!is_reported).then(|| match neighbour.filter(|_| !is_neighbour) {
            Some(_) => finding
                .fix(self.fix_to_prefer(&super::reader::without_dot_dot(&neighbour_path), member)),
            None => finding.advice(format_args!(
                "install {} again, so that all of its libraries are of one version",
                entry.component.name
            )),
        })
    }
}

fn size_of_file(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.len())
}
