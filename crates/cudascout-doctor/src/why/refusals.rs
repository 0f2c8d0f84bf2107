//! Findings for files that glibc finds, but refuses to load.

use cudascout_binary::graph::Node;
use cudascout_binary::{Loader, Refusal};
use cudascout_inspect::file_names::is_named_like_a_library;

use super::faults::Faults;
use super::reader::without_dot_dot;
use crate::finding::{Code, Finding};

impl Faults<'_> {
    /// Reports a property of a file's ELF headers that makes glibc refuse it, as it is loaded here.
    pub(super) fn check_headers(&self, node: &Node) -> Option<Finding> {
        // In a Python package, only a root that is named like a library is opened with `dlopen`.
        // The package may hold programs too.
        let is_dlopened =
            self.is_in_python && is_named_like_a_library(&self.graph.nodes[0].name) || node.is_lazy;
        let is_library = is_dlopened || node.needed_by.is_some();
        let applies = |refusal: &&Refusal| match refusal {
            Refusal::NotALibrary => is_library,
            Refusal::OtherSystem | Refusal::Misaligned => true,
            Refusal::NotForDlopen => is_dlopened,
            Refusal::ExecutableStack => is_dlopened && self.refuses_executable_stacks(),
            Refusal::ProcessorLevel(level) => Loader::new(&self.machine.system).lacks_level(*level),
        };
        let (refusal, path) =
            (node.module.as_ref()?.refusals.iter().find(applies)?, without_dot_dot(node.path()?));
        let finding = Code::LibraryRefused.error(format!("{} {refusal}", path.display()));
        Some(match refusal {
            Refusal::ExecutableStack => finding.advice(format_args!(
                "get a newer build, or clear the flag with `patchelf --clear-execstack {}`",
                path.display()
            )),
            _ => finding.advice("get another build of it"),
        })
    }

    /// Returns whether `dlopen` refuses a library that needs an executable stack. It does from
    /// glibc 2.41 on, unless `GLIBC_TUNABLES` allows it.
    fn refuses_executable_stacks(&self) -> bool {
        let system = &self.machine.system;
        let libc = Loader::new(system).resolve("libc.so.6").and_then(|libc| self.open(&libc.path));
        let is_allowed = system
            .text_var("GLIBC_TUNABLES")
            .is_some_and(|all| all.contains("glibc.rtld.execstack=2"));
        !is_allowed
            && libc.is_some_and(|libc| {
                libc.versions().defined().any(|version| version == "GLIBC_2.41")
            })
    }
}
