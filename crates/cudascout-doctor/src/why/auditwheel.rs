//! Faults that a wheel repair tool leaves behind. auditwheel copies a library into the wheel, adds
//! a hash to its name, and rewrites only the references that it can see.

use std::rc::Rc;

use cudascout_base::files;
use cudascout_binary::graph::{Module, Node};
use cudascout_inspect::file_names::original_stem;
use cudascout_inspect::torch::is_torch_library;

use super::faults::Faults;
use crate::finding::{Code, Finding};

impl Faults<'_> {
    /// Returns a clause to append to the message about a missing library, if auditwheel's renaming
    /// explains why it is missing. Otherwise the string is empty.
    pub(super) fn auditwheel_hint(&self, name: &str) -> String {
        if original_stem(name).is_some() {
            return "; a wheel repair tool such as auditwheel gives such names to the libraries that \
                 it bundles, so this one belongs in the wheel"
                .to_owned();
        }
        let stem = name.split(".so").next();
        let renamed = self
            .siblings
            .iter()
            .map(|sibling| files::name_of(sibling))
            .find(|other| original_stem(other) == stem);
        let hint = |renamed| {
            format!("; a wheel repair tool has renamed the package's own copy to {renamed}")
        };
        renamed.map(hint).unwrap_or_default()
    }

    /// Returns whether `node` is NVRTC's builtins library, missing under its own name, but usable
    /// as a copy that auditwheel renamed.
    ///
    /// NVRTC looks for its builtins among the loaded symbols before it opens them by name. So a
    /// renamed copy works if a module links both it and NVRTC, as cumm's module does.
    pub(super) fn is_served_by_renamed_builtins(&self, node: &Node) -> bool {
        const BUILTINS: &str = "libnvrtc-builtins";
        let links_both = |module: Rc<Module>| {
            let needed = &module.links.needed;
            needed.contains(&self.parent(node).name)
                && needed.iter().any(|name| original_stem(name) == Some(BUILTINS))
        };
        node.chosen.is_none()
            && node.name.starts_with(BUILTINS)
            && original_stem(&node.name).is_none()
            && self.siblings.iter().filter_map(|path| self.open(path)).any(links_both)
    }

    /// Reports a copy of the driver or of a PyTorch library that auditwheel put into a wheel. The
    /// driver must be the machine's own, and PyTorch the environment's.
    pub(super) fn check_bundled_copy(&self, node: &Node) -> Option<Finding> {
        let (stem, parent) = (original_stem(&node.name)?, &self.parent(node).name);
        let finding = if stem == "libcuda" {
            Code::DriverMismatch.error(format!(
                "{parent} uses {}, a copy of the build machine's driver, which works only with a \
                 kernel module of that exact version",
                node.name
            ))
        } else if is_torch_library(&format!("{stem}.so")) {
            Code::MixedVersions.warning(format!(
                "{parent} uses its own copy of PyTorch's {stem}, so one process would load two"
            ))
        } else {
            return None;
        };
        Some(finding.advice(format_args!(
            "get another build; its makers must give auditwheel `--exclude '{stem}.so*'`"
        )))
    }
}
