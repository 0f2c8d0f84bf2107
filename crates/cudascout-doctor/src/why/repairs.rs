//! What a wheel repair tool leaves behind. auditwheel copies a library into the wheel, adds a hash to its name, and
//! rewrites the references that it sees.

use std::rc::Rc;

use cudascout_base::files;
use cudascout_binary::graph::{Module, Node};
use cudascout_inspect::file_names::original_stem;
use cudascout_inspect::torch::is_torch_library;

use super::faults::Faults;
use crate::finding::{Code, Finding};

impl Faults<'_> {
    /// What to add to the message about a library that was not found.
    pub(super) fn trace_of_repair(&self, name: &str) -> String {
        if original_stem(name).is_some() {
            return "; that is the name of a copy which a wheel repair tool made, so it belongs in the wheel".to_owned();
        }
        let stem = name.split(".so").next();
        let renamed = self
            .siblings
            .iter()
            .map(|sibling| files::name_of(sibling))
            .find(|other| original_stem(other) == stem);
        let trace = |renamed| {
            format!("; a wheel repair tool has renamed the package's own copy to {renamed}")
        };
        renamed.map(trace).unwrap_or_default()
    }

    /// NVRTC looks for its builtins among the loaded symbols before it opens them by name. So a renamed copy serves
    /// if a module links it together with NVRTC, as cumm's does.
    pub(super) fn is_served_by_renamed_builtins(&self, node: &Node) -> bool {
        const BUILTINS: &str = "libnvrtc-builtins";
        let links_both = |module: Rc<Module>| {
            let needed = &module.links.needed;
            needed.contains(&self.asker(node).name)
                && needed.iter().any(|name| original_stem(name) == Some(BUILTINS))
        };
        node.winner.is_none()
            && node.name.starts_with(BUILTINS)
            && original_stem(&node.name).is_none()
            && self.siblings.iter().filter_map(|path| self.open(path)).any(links_both)
    }

    /// The driver and PyTorch must be the machine's and the environment's own.
    pub(super) fn of_wrongly_copied(&self, node: &Node) -> Option<Finding> {
        let (stem, asker) = (original_stem(&node.name)?, &self.asker(node).name);
        let finding = if stem == "libcuda" {
            Code::DriverMismatch.error(format!(
                "{asker} uses {}, a copy of the build machine's driver, which works only with that very kernel module",
                node.name
            ))
        } else if is_torch_library(&format!("{stem}.so")) {
            Code::MixedVersions.warning(format!(
                "{asker} uses its own copy of PyTorch's {stem}, so one process would hold two"
            ))
        } else {
            return None;
        };
        Some(finding.advice(format_args!(
            "get another build; its makers must give auditwheel `--exclude '{stem}.so*'`"
        )))
    }
}
