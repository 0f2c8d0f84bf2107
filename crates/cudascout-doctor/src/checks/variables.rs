//! The variables that tools take a toolkit from.

use cudascout_base::{Reason, System, storage, vars};
use cudascout_engine::Request;
use cudascout_engine::prelude::*;

use crate::Machine;
use crate::finding::{Code, Finding};
use crate::fix::Fix;

/// The tools that look at each variable before any other.
const READERS: [(&str, &str); 5] = [
    ("CUDA_PATH", "Meson and cuda-pathfinder"),
    ("CUDA_HOME", "PyTorch and cudarc"),
    ("CUDA_ROOT", "JAX"),
    ("CUDACXX", "CMake"),
    ("PATH", "make, cc and cudaforge"),
];

pub fn check(machine: &Machine) -> Vec<Finding> {
    let trail = machine.survey.trail();
    let stale = trail.warnings().filter_map(|step| match step.cause() {
        Reason::BadVariable { name, .. } => Some((*name, step.path()?, step.reason())),
        _ => None,
    });
    let stale: Vec<_> = stale.collect();
    let invalid = stale.iter().map(|(name, path, reason)| {
        // The rest of a list may be sound. Each fix drops all that is not, so that one round will do.
        let fix = match *name == vars::CUDA_LIBRARY_PATH || vars::ROOTS.contains(name) {
            true => {
                let entries = stale.iter().filter(|(other, ..)| other == name);
                Fix::DropFromPath(name, entries.map(|(_, path, _)| path.to_path_buf()).collect())
            }
            false => Fix::Unset(vec![name]),
        };
        Code::VariableInvalid.warning(format!("{reason} ({})", path.display())).fix(fix)
    });
    invalid.chain(disagreement(machine)).collect()
}

fn disagreement(machine: &Machine) -> Option<Finding> {
    let system = &machine.system;
    let named = vars::ROOTS
        .into_iter()
        .chain(vars::COMPILERS)
        .filter_map(|name| Some((name, system.path_var(name)?)));
    let settings = named.chain(system.programs("nvcc").next().map(|nvcc| ("PATH", nvcc)));
    let toolkit_of = |(name, path): (&'static str, std::path::PathBuf)| {
        let alone = System::new(system.host()).with_target(system.target());
        // A link to nvcc belongs to the toolkit that it leads to, unless it is a home's.
        let is_link_out = path.is_symlink() && storage::home_around(&path).is_none();
        let path = if is_link_out { system.real_path(&path).ok()? } else { path };
        let anchor = Request::new().system(alone).toolkit(path).find().ok()?.anchor().clone();
        Some((name, system.real_path(anchor.root()).ok()?, anchor.cuda()))
    };
    let toolkits: Vec<_> = settings.filter_map(toolkit_of).collect();
    let (_, first, _) = toolkits.first()?;
    if toolkits.iter().all(|(_, root, _)| root == first) {
        return None;
    }
    let each = toolkits.iter().map(|(name, root, release)| {
        let release = release.map(|release| format!("CUDA {release} in ")).unwrap_or_default();
        let readers = READERS
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, readers)| format!(", for {readers}"));
        format!("{name} leads to {release}{}{}", root.display(), readers.unwrap_or_default())
    });
    let message =
        format!("tools would pick different toolkits: {}", each.collect::<Vec<_>>().join("; "));
    Some(Code::VariablesDisagree.warning(message).fix(Fix::use_toolkit(machine, None)))
}
