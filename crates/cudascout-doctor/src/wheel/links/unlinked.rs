//! The findings for CUDA libraries that a wheel opens by name, or calls without linking them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cudascout_inspect::{OpenedByPython, cuda_names, unlinked_call};
use cudascout_wheel::Wheel;

use super::Links;
use crate::finding::{Code, Finding};
use crate::severity::Severity;
use crate::wheel::is_cuda_component;

impl Links<'_> {
    /// Returns the findings for CUDA libraries that are used without being linked.
    pub fn check_unlinked(&self, wheel: &Wheel, essential: &BTreeSet<PathBuf>) -> Vec<Finding> {
        // The wheel's Python code or PyTorch may load any library with `RTLD_GLOBAL`.
        if self.finds_cuda || self.declared.torch.is_some() {
            return Vec::new();
        }
        let mut findings = Vec::new();
        for opened in
            OpenedByPython::find_all(wheel, self.binaries).iter().filter(|it| it.is_unreachable)
        {
            let advice =
                "if the wheel is yours, load the library with `cudascout.load` or cuda-pathfinder";
            findings.push(Code::LibraryUnreachable.warning(opened.problem()).advice(advice));
        }
        for binary in self.used {
            let Some((function, library)) = unlinked_call(binary, self.binaries) else { continue };
            let message =
                format!("{} calls {function}, but does not link {library}", binary.label());
            let is_certain = essential.contains(&binary.path) && self.loading_sources.is_empty();
            let severity = if is_certain { Severity::Error } else { Severity::Warning };
            let advice = format!("if the wheel is yours, link it with `-l{library}`");
            findings.push(Code::SymbolMissing.error(message).at_most(severity).advice(advice));
        }
        findings
    }

    /// A library that is opened by name fails only when it is used, so these are warnings.
    pub(super) fn of_opened_libraries(&self, major: Option<u32>) -> Vec<Finding> {
        let mut findings = BTreeMap::new();
        for binary in self.used.iter().filter(|binary| !is_cuda_component(binary)) {
            let folders = Vec::from_iter(binary.search_folders());
            let mut by_library = BTreeMap::<_, Vec<_>>::new();
            let mut names = Vec::from_iter(cuda_names(&binary.module));
            // Of several names, the finding is about the last: the one for the wheel's CUDA major.
            names.sort_by_key(|(_, library)| library.cuda() == major);
            for (name, library) in names {
                let opens = format!("{} opens {name} on first use", binary.label());
                let is_loaded =
                    self.binaries.has(name) || binary.module.links.needed.contains(name);
                let fault = (!is_loaded)
                    .then(|| self.cuda_fault(&opens, name, library, &folders))
                    .flatten();
                let limit = if library.entry.component.is_optional() {
                    Severity::Info
                } else {
                    Severity::Warning
                };
                by_library
                    .entry(library.entry.name)
                    .or_default()
                    .push(fault.map(|it| it.at_most(limit)));
            }
            // A file may try several names of one library, and needs only one of them.
            for (library, faults) in by_library {
                if let Some(last) =
                    Option::<Vec<_>>::from_iter(faults).and_then(|mut all| all.pop())
                {
                    findings.entry(library).or_insert(last);
                }
            }
        }
        findings.into_values().collect()
    }
}
