//! The variables that tools take a toolkit from.

use cudascout_base::{Reason, System, storage, vars};
use cudascout_catalog::arch::{self, Gencode, Item};
use cudascout_catalog::compat;
use cudascout_engine::Request;
use cudascout_hardware::list_gpus;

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
    invalid.chain(disagreement(machine)).chain(architectures_of_other_gpus(machine)).collect()
}

/// PyTorch's builder, and all that compiles through it, builds for these GPUs alone.
fn architectures_of_other_gpus(machine: &Machine) -> Option<Finding> {
    const NAME: &str = "TORCH_CUDA_ARCH_LIST";
    let list = machine.system.text_var(NAME)?;
    let items = arch::parse(&list).ok()?;
    let serves = |item: &Item, gpu: u32| match item {
        Item::Code(Gencode { gpu: Some(native), .. }) => {
            compat::native_code_runs(*native, gpu, machine.hardware.driver)
        }
        Item::Code(Gencode { compute, .. }) => compat::ptx_runs(*compute, gpu),
        Item::Generation(numbers) => numbers.iter().any(|number| *number <= gpu),
        _ => true,
    };
    let unserved = Vec::from_iter(
        machine
            .hardware
            .gpus
            .iter()
            .filter(|gpu| !items.iter().any(|item| serves(item, gpu.number))),
    );
    let message = format!(
        "{NAME} is `{list}`, so what PyTorch builds in this shell will not run on {}",
        list_gpus(unserved.iter().copied())
    );
    (!unserved.is_empty()).then(|| Code::NoGpuCode.warning(message).fix(Fix::Unset(vec![NAME])))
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
