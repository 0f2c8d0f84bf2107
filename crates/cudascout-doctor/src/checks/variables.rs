//! Checks the environment variables that build tools find a toolkit by, such as `CUDA_HOME`.

use cudascout_base::{Reason, System, storage, vars};
use cudascout_catalog::arch::{self, Gencode, Item};
use cudascout_catalog::compat;
use cudascout_engine::Request;
use cudascout_hardware::list_gpus;

use crate::Machine;
use crate::finding::{Code, Finding};
use crate::fix::Fix;

/// Each environment variable that leads to a toolkit, such as `CUDA_HOME`, and the build tools that
/// consult it before any other.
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
        // The other entries of a list may be valid, so only the invalid ones are removed. Each fix
        // removes all of them, so that applying any one fix is enough.
        let fix = if *name == vars::CUDA_LIBRARY_PATH || vars::ROOTS.contains(name) {
            let entries = stale.iter().filter(|(other, ..)| other == name);
            Fix::DropFromPath(name, entries.map(|(_, path, _)| path.to_path_buf()).collect())
        } else {
            Fix::Unset(vec![name])
        };
        Code::VariableInvalid.warning(format!("{reason} ({})", path.display())).fix(fix)
    });
    invalid.chain(check_toolkits_agree(machine)).chain(check_torch_arch_list(machine)).collect()
}

/// Warns if `TORCH_CUDA_ARCH_LIST` leaves out one of the GPUs. PyTorch's extension builder compiles
/// only for the architectures in that list.
fn check_torch_arch_list(machine: &Machine) -> Option<Finding> {
    const NAME: &str = "TORCH_CUDA_ARCH_LIST";
    let list = machine.system.text_var(NAME)?;
    let items = arch::parse(&list).ok()?;
    let covers = |item: &Item, gpu: u32| match item {
        Item::Code(Gencode { gpu: Some(native), .. }) => {
            compat::native_code_runs(*native, gpu, machine.hardware.driver)
        }
        Item::Code(Gencode { compute, .. }) => compat::ptx_runs(*compute, gpu),
        Item::Generation(numbers) => numbers.iter().any(|number| *number <= gpu),
        _ => true,
    };
    let uncovered = Vec::from_iter(
        machine
            .hardware
            .gpus
            .iter()
            .filter(|gpu| !items.iter().any(|item| covers(item, gpu.number))),
    );
    let message = format!(
        "{NAME} is `{list}`, so what PyTorch builds in this shell will not run on {}",
        list_gpus(uncovered.iter().copied())
    );
    (!uncovered.is_empty()).then(|| Code::NoGpuCode.warning(message).fix(Fix::Unset(vec![NAME])))
}

/// Warns if the environment variables and the nvcc on `PATH` lead to different toolkits.
fn check_toolkits_agree(machine: &Machine) -> Option<Finding> {
    let system = &machine.system;
    let named = vars::ROOTS
        .into_iter()
        .chain(vars::COMPILERS)
        .filter_map(|name| Some((name, system.path_var(name)?)));
    let settings = named.chain(system.programs("nvcc").next().map(|nvcc| ("PATH", nvcc)));
    let toolkit_of = |(name, path): (&'static str, std::path::PathBuf)| {
        let without_variables = System::new(system.host()).with_target(system.target());
        // A symlink to nvcc belongs to the toolkit of its target. The exception is a symlink in a
        // home, the toolkit folder that cudascout assembles from symlinks.
        let is_link_to_toolkit = path.is_symlink() && storage::home_containing(&path).is_none();
        let path = if is_link_to_toolkit { system.real_path(&path).ok()? } else { path };
        let anchor =
            Request::new().system(without_variables).toolkit(path).find().ok()?.anchor().clone();
        Some((name, system.real_path(anchor.root()).ok()?, anchor.cuda()))
    };
    let toolkits: Vec<_> = settings.filter_map(toolkit_of).collect();
    let (_, first, _) = toolkits.first()?;
    if toolkits.iter().all(|(_, root, _)| root == first) {
        return None;
    }
    let descriptions = toolkits.iter().map(|(name, root, release)| {
        let release = release.map(|release| format!("CUDA {release} in ")).unwrap_or_default();
        let readers = READERS
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, readers)| format!(", for {readers}"));
        format!("{name} leads to {release}{}{}", root.display(), readers.unwrap_or_default())
    });
    let message = format!(
        "tools would pick different toolkits: {}",
        descriptions.collect::<Vec<_>>().join("; ")
    );
    Some(Code::VariablesDisagree.warning(message).fix(Fix::use_toolkit(machine, None)))
}
