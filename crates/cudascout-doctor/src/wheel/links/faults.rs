//! The finding for a library that no search path within the wheel leads to.

use cudascout_binary::Loader;
use cudascout_catalog::{LibraryName, wheel_library_folder};
use cudascout_inspect::torch::is_torch_library;
use cudascout_inspect::{WheelBinary, is_part_of_driver};

use super::Links;
use crate::driver;
use crate::finding::{Code, Finding};
use crate::severity::Severity;

const BUNDLE: &str =
    "if the wheel is yours, `cudascout bundle` adds the requirements and the search paths";
/// The libraries besides its own that PyTorch carries and loads.
const TORCH_CARRIES: [&str; 2] = ["libgomp.so.1", "libshm.so"];

impl Links<'_> {
    /// Returns why a library that no search path leads to within the wheel would not be found.
    pub(super) fn fault(
        &self,
        binary: &WheelBinary,
        name: &str,
        folders: &[String],
    ) -> Option<Finding> {
        let needs = format!("{} needs {name}", binary.label());
        if is_part_of_driver(name) && !self.binaries.has(name) {
            let has_driver =
                self.machine.assumed.is_another_machine() || self.machine.driver.is_some();
            // Elsewhere that is a warning, but a file that links the driver cannot be imported without it.
            return (!has_driver)
                .then(|| Finding { severity: Severity::Error, ..driver::missing(self.machine) });
        }
        if self.binaries.has(name) {
            return self.own_library_fault(binary, &needs, name);
        }
        if let Some(library) = self.binaries.outside_cuda_library(name) {
            return self.cuda_fault(&needs, name, library, folders);
        }
        let comes_with_torch = is_torch_library(name) || TORCH_CARRIES.contains(&name);
        if comes_with_torch && self.declared.torch.is_some() {
            let is_reached = self.torch_loads_first || folders.iter().any(|it| it == "torch/lib");
            let message = format!("{needs}, but the package does not import torch first");
            return (!is_reached).then(|| Code::LibraryUnreachable.error(message).advice(BUNDLE));
        }
        if is_torch_library(name) {
            return Some(
                Code::PackageMissing
                    .error(format!("{needs}, but the wheel does not require torch"))
                    .advice(BUNDLE),
            );
        }
        if let Some(package) = self.declared.may_bring(name, false, folders) {
            return Some(Code::Unchecked.info(may_be_brought(&needs, package)));
        }
        let finding = Code::LibraryMissing.error(format!("{needs}, which is not in the wheel"));
        let finding = finding.advice(
            "install it on the machine; if the wheel is yours, `cudascout bundle` copies it in",
        );
        // Another machine may have it installed, and this one may too.
        let is_here = Loader::new(&self.machine.system).resolve(name).is_some();
        Some(if is_here && !self.machine.assumed.is_another_machine() {
            finding.at_most(Severity::Warning)
        } else {
            finding
        })
    }

    /// Judges a library that is in the wheel, and that no search path within `site-packages` leads to.
    fn own_library_fault(&self, binary: &WheelBinary, needs: &str, name: &str) -> Option<Finding> {
        if self.binaries.has_outside_site(name) && binary.searches_outside_site() {
            let message = format!(
                "{needs}, which is installed outside site-packages, so finding it depends on the environment's layout"
            );
            return Some(Code::Unchecked.info(message));
        }
        let stem = name.split('.').next().unwrap_or(name);
        if self.loading_sources.iter().any(|source| source.contains(stem)) {
            return None;
        }
        let message = format!("{needs}, which is in the wheel, but not on its search path");
        let finding = if self.loading_sources.is_empty() {
            Code::LibraryUnreachable.error(message)
        } else {
            Code::LibraryUnreachable
                .warning(format!("{message}; that works only if the Python code loads it first"))
        };
        Some(finding.advice(BUNDLE))
    }

    /// Judges a CUDA library, for a file that searches `folders`. `needs` starts the message.
    pub(super) fn cuda_fault(
        &self,
        needs: &str,
        name: &str,
        library: LibraryName,
        folders: &[String],
    ) -> Option<Finding> {
        if self.torch_loads_first && self.declared.torch_brings(library) {
            return None;
        }
        let finding = if let Some((requirement, major)) = self.declared.provider_of(library) {
            let major = library.cuda().or(major);
            let folder =
                major.and_then(|major| wheel_library_folder(library.entry.component, major));
            let is_reached = folder.as_ref().is_none_or(|folder| folders.contains(folder));
            if is_reached {
                return None;
            }
            if self.finds_cuda {
                let message = format!(
                    "{needs}, which no search path leads to; the Python code seems to load it first"
                );
                return Some(Code::Unchecked.info(message));
            }
            let folder = folder.unwrap_or_default();
            Code::LibraryUnreachable.error(format!(
                "{needs}, which {requirement} installs, but no search path leads to {folder}"
            ))
        } else if let Some(package) = self.declared.may_bring(name, true, folders) {
            // Even if that package installs it, the file has yet to find it.
            return Some(Code::Unchecked.warning(may_be_brought(needs, package)));
        } else {
            let but = match (self.declared.extra_for(library), self.declared.torch_major()) {
                (Some(extra), _) => format!("only the extra `{extra}` installs"),
                (None, Some(major)) if library.cuda().is_some_and(|it| it != major) => {
                    format!(
                        "no requirement installs: the torch that it gets from PyPI is for CUDA {major}"
                    )
                }
                _ => "no requirement installs".to_owned(),
            };
            Code::LibraryMissing.error(format!("{needs}, which {but}"))
        };
        Some(finding.advice(BUNDLE))
    }
}

fn may_be_brought(needs: &str, package: &str) -> String {
    format!("{needs}, which {package} may bring; its files cannot be seen without installing it")
}
