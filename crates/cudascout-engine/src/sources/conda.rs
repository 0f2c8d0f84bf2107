//! Conda and pixi environments.

use std::path::Path;

use cudascout_base::{Os, PathProblem, Reason, Source, System, Via, vars};

use super::reads::Reads;
use super::{Leads, Search};
use crate::packages::Packages;
use crate::site::Layout;

pub(super) const READS: Reads = Reads {
    recorded: &["PREFIX", "BUILD_PREFIX", "CONDA_BUILD", vars::CONDA_PREFIX],
    ..Reads::NOTHING
};

pub fn find(search: &Search, found: &mut Leads) {
    let system = &search.system;
    // In a conda build, `PREFIX` has the target's libraries and `BUILD_PREFIX` the compiler.
    let is_build = ["CONDA_BUILD", "BUILD_PREFIX"].iter().any(|name| system.var(name).is_some());
    let names = ["PREFIX", "BUILD_PREFIX"].into_iter().filter(|_| is_build);
    for name in names.chain([vars::CONDA_PREFIX]) {
        match system.path_var(name) {
            Some(prefix) if prefix.is_absolute() && prefix.is_dir() => {
                found.add(Source::Conda, &Via::Variable(name), layout(system, &prefix));
            }
            Some(prefix) => found.warn(Source::Conda, name, &prefix, PathProblem::NotAFolder),
            None => {}
        }
    }
    if let Some(python) = &search.python().0 {
        let prefixes = [Some(&python.prefix), python.base.as_ref()].into_iter().flatten();
        for prefix in prefixes.filter(|prefix| is_environment(prefix)) {
            found.add(Source::Conda, &python.via, layout(system, prefix));
        }
    }
    if found.sites.is_empty() {
        found.note_empty(Source::Conda, Reason::NoConda);
    }
}

/// The environment that `root` is the prefix of, or on Windows the `Library` of.
pub fn around(system: &System, root: &Path) -> Option<Layout> {
    let prefix = root.parent().filter(|_| root.ends_with("Library")).unwrap_or(root);
    is_environment(prefix).then(|| layout(system, prefix))
}

/// Whether a folder is a conda environment.
pub fn is_environment(prefix: &Path) -> bool {
    prefix.join("conda-meta").is_dir()
}

fn layout(system: &System, prefix: &Path) -> Layout {
    let mut layout = Layout { packages: Packages::conda(prefix), ..Layout::empty(prefix) };
    match system.target().os() {
        Os::Linux => layout.add_root(system, prefix, None),
        _ => layout.add_root(system, &prefix.join("Library"), None),
    }
    layout
}
