//! Finds CUDA in conda and pixi environments.

use std::path::Path;

use cudascout_base::{Os, PathProblem, Reason, Source, System, Via, vars};

use super::reads::Reads;
use super::{Search, SourceResults};
use crate::packages::Packages;
use crate::site::Layout;

pub(super) const READS: Reads = Reads {
    recorded: &["PREFIX", "BUILD_PREFIX", "CONDA_BUILD", vars::CONDA_PREFIX],
    ..Reads::NOTHING
};

pub fn find(search: &Search, found: &mut SourceResults) {
    let system = &search.system;
    // In a conda build, `PREFIX` has the target's libraries and `BUILD_PREFIX` the compiler.
    let is_build = ["CONDA_BUILD", "BUILD_PREFIX"].iter().any(|name| system.var(name).is_some());
    let build_variables: &[_] = if is_build { &["PREFIX", "BUILD_PREFIX"] } else { &[] };
    for name in build_variables.iter().copied().chain([vars::CONDA_PREFIX]) {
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

/// Returns the layout of the conda environment at `root`, if there is one. `root` may be the
/// prefix, or its `Library` folder on Windows.
pub fn layout_at(system: &System, root: &Path) -> Option<Layout> {
    let prefix = root.parent().filter(|_| root.ends_with("Library")).unwrap_or(root);
    is_environment(prefix).then(|| layout(system, prefix))
}

/// Returns whether a folder is a conda environment.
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
