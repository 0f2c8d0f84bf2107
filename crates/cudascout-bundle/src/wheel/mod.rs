//! Rewrites a wheel so that it takes CUDA from NVIDIA's wheels, wherever it is installed.
//!
//! ```text
//! unpack -> auditwheel: other libraries, the tag -> which CUDA libraries, and built against what
//!        -> Requires-Dist lines -> an rpath for each file -> pack
//! ```

mod auditwheel;
mod build_toolkit;
mod major;
mod own_libraries;
mod requirements;
mod search_paths;
mod torch;
mod uses;

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Os, Platform, Result, System, distinct, files};
use cudascout_engine::Request;
use cudascout_inspect::WheelBinaries;
use cudascout_store::disk::{self, Partial, Staging};
use cudascout_wheel::{Compress, Wheel};

use self::torch::TorchUse;
use self::uses::CudaUses;
use crate::options::BundleOptions;

/// A wheel that was written.
pub struct BundledWheel {
    /// The new file. Its name has the platform tag that auditwheel gave it.
    pub path: PathBuf,
    /// The `Requires-Dist` lines that were added.
    pub requirements: Vec<String>,
    /// Each file that was changed, with its new rpath.
    pub search_paths: Vec<(String, String)>,
    /// What may keep it from working once it is installed.
    pub warnings: Vec<String>,
}

/// Writes a new wheel into `options.folder`, whole or not at all. The one at `path` is only read.
pub fn bundle_wheel(
    request: &Request,
    path: &Path,
    options: &BundleOptions,
) -> Result<BundledWheel> {
    let scratch = Staging::new_in(&std::env::temp_dir())?;
    let mut original = Wheel::unpack(path, &scratch.path().join("original"))?;
    original.check_record()?;
    let system = request.machine()?;
    let platform = linux_platform(&original, &system)?;
    let (system, inputs) = (system.with_target(platform), options.validate_for_wheel(platform)?);
    let request = request.clone().system(system.clone());

    let added_folder = own_libraries::add(&mut original, &inputs)?;
    own_libraries::add_missing_sonames(&mut original, &inputs)?;
    // The build machine's paths in these files tell what they were linked against.
    let as_built = WheelBinaries::of(&original, platform)?;
    own_libraries::refuse_renamed_copies(&original, &as_built)?;
    let torch = TorchUse::of(&request, &original, &as_built, platform)?;
    let mut warnings = Vec::new();
    let auditwheel = auditwheel::Job { system: &system, inputs: &inputs, torch: torch.as_ref() };
    let repaired = auditwheel.run(&original, &as_built, scratch.path(), &mut warnings)?;
    let mut wheel = repaired.unwrap_or_else(|| original.clone());

    let binaries = WheelBinaries::of(&wheel, platform)?;
    let uses = CudaUses::find(
        &request,
        &wheel,
        &binaries,
        &as_built,
        &inputs,
        torch.as_ref(),
        &mut warnings,
    )?;
    let mut requirements =
        requirements::for_cuda(&wheel, platform, &uses, torch.as_ref(), &mut warnings)?;
    if let Some(torch) = &torch {
        requirements.extend(torch.requirement(&binaries, uses.major, &mut warnings)?);
    }
    let requirements = Vec::from_iter(requirements.iter().map(|it| requirements::for_linux(it)));
    wheel.add_requirements(&requirements)?;
    let plan = search_paths::Plan {
        binaries: &binaries,
        uses: &uses,
        torch: torch.as_ref(),
        added_folder,
    };
    let search_paths = plan.apply(&mut wheel, &mut warnings)?;

    let path = publish(&wheel, &original, path, &options.folder)?;
    Ok(BundledWheel { path, requirements, search_paths, warnings: distinct(warnings) })
}

fn linux_platform(wheel: &Wheel, system: &System) -> Result<Platform> {
    let name = &wheel.name;
    let platform = name.platform_or(system.target())?;
    if platform.os() == Os::Linux {
        return Ok(platform);
    }
    let message = format!(
        "{name} is for Windows, where a file has no search path that could lead to NVIDIA's wheels"
    );
    let help = "require those wheels yourself, and call `cudascout.load(NAME)` before your extension is imported";
    Err(Error::unsupported(message).with_help(help.to_owned()))
}

fn publish(wheel: &Wheel, original: &Wheel, input: &Path, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(wheel.name.to_string());
    if files::real(&path).is_ok_and(|real| real == files::real_or_same(input)) {
        return Err(Error::invalid(format!("the new wheel would replace {}", input.display()))
            .with_help("name another folder with `-o`".to_owned()));
    }
    disk::create_folder(folder)?;
    let partial = Partial::new_in(folder);
    wheel.pack(partial.path(), original, Compress::Yes)?;
    partial.publish(&path)?;
    Ok(path)
}
