//! The GPUs that a bundle runs on, and the oldest driver for each.

use cudascout_base::Version;
use cudascout_binary::fatbin::{self, GpuCode};
use cudascout_catalog::compat::{self, CAPABILITIES, Capability, RELEASES, Support};
use cudascout_engine::Found;

use crate::contents::Contents;

/// Each GPU that will do, oldest first, with the oldest driver branch for it; and the oldest branch
/// for any of them.
pub fn of(contents: &Contents) -> (Vec<(u32, u32)>, Option<u32>) {
    let Some(major) = contents.major.map(|major| Version::new(&[major])) else {
        return (Vec::new(), None);
    };
    let Some(least) = compat::release(major).map(|release| release.driver) else {
        return (Vec::new(), None);
    };
    let mut code: Vec<_> = contents.users_files().map(fatbin::Contents::of_sections).collect();
    code.retain(|file| !file.codes.is_empty());
    let libraries: Vec<_> =
        contents.libraries.values().filter_map(|library| library.found.as_ref()).collect();
    let driver_for = |gpu: &Capability| {
        let is_served = compat::support(major, gpu.number) != Some(Support::Dropped)
            && libraries.iter().all(|library| serves(library, gpu.number));
        // A Jetson's driver comes with its system, and has no branch.
        let first = gpu.first_driver.filter(|_| is_served)?.max(least);
        let driver = code
            .iter()
            .try_fold(first, |driver, file| Some(driver.max(driver_for_code(file, gpu.number)?)))?;
        gpu.last_driver.is_none_or(|last| driver <= last).then_some((gpu.number, driver))
    };
    let gpus: Vec<_> = CAPABILITIES.iter().filter_map(driver_for).collect();
    let oldest = gpus.iter().map(|(_, driver)| *driver).min();
    (gpus, oldest.or(Some(least)))
}

/// NVIDIA's libraries go by their release, since much of their GPU code cannot be listed.
fn serves(library: &Found, gpu: u32) -> bool {
    let component = library.entry().component;
    let floor = library.version().and_then(|version| compat::floor_of(component.name, version));
    let has_code = component.serves_gpus_of_release();
    let support = library.cuda().filter(|_| has_code).and_then(|cuda| compat::support(cuda, gpu));
    floor.is_none_or(|(floor, _)| gpu >= floor) && support != Some(Support::Predates)
}

/// The oldest driver that can use any of a file's code on a GPU.
fn driver_for_code(file: &fatbin::Contents, gpu: u32) -> Option<u32> {
    let driver = |(code, is_zstd): (&GpuCode, &bool)| {
        // PTX that is newer than the table needs a driver that is too.
        let compiles = match code.ptx {
            Some(ptx) => compat::release_of_ptx(ptx)
                .map_or(RELEASES.last()?.driver + 1, |release| release.driver),
            None => 0,
        };
        let unpacks = compat::release(Version::new(&fatbin::FIRST_WITH_ZSTD)).filter(|_| *is_zstd);
        code.suits(gpu, None).then(|| compiles.max(unpacks.map_or(0, |release| release.driver)))
    };
    file.codes.iter().filter_map(driver).min()
}
