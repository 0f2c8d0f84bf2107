//! The GPUs that some files run on, and the oldest driver for each.

use std::path::Path;

use cudascout_base::{Version, distinct};
use cudascout_binary::fatbin::{self, Compression, Contents, Image};
use cudascout_catalog::compat::{self, CAPABILITIES, Capability, RELEASES, Support};
use cudascout_engine::Found;

use crate::kernels::{Coverage, Kernels};

/// The desktop and server GPUs that a bundle or a wheel runs on, oldest first.
#[derive(Default)]
pub struct GpuNeeds {
    /// Those for which every kernel has code.
    pub complete: Vec<SupportedGpu>,
    /// Those for which only some kernels have code.
    pub partial: Vec<SupportedGpu>,
    /// The oldest driver branch for any of the GPUs, if the CUDA major is known.
    pub driver: Option<u32>,
}

/// An architecture, and what it needs.
#[derive(Clone, Copy)]
pub struct SupportedGpu {
    /// The compute capability: 80 for `sm_80`.
    pub number: u32,
    /// The oldest driver branch that runs the code on it.
    pub driver: u32,
}

impl GpuNeeds {
    /// Judges the GPU code in `files`, which are built for a CUDA `major` and use NVIDIA's
    /// `libraries`.
    pub fn of(files: &[(&Path, Contents)], major: Option<u32>, libraries: &[&Found]) -> Self {
        let major = major.map(|major| Version::new(&[major]));
        let oldest_driver = major.and_then(compat::release).map(|release| release.driver);
        let files = Vec::from_iter(files.iter().filter(|(_, code)| !code.codes.is_empty()));
        if oldest_driver.is_none() && files.is_empty() {
            return Self::default();
        }
        let kernels = Vec::from_iter(files.iter().map(|(path, code)| Kernels::of(path, code)));
        let images = files.iter().flat_map(|(_, code)| &code.units).flat_map(|unit| &unit.images);
        let drivers_for_images = distinct(images.map(driver_for_image));

        let mut needs = Self::default();
        for gpu in CAPABILITIES.iter().filter(|gpu| is_served(gpu.number, major, libraries)) {
            // A Jetson's driver comes with its system, and has no branch.
            let Some(first) = gpu.first_driver else { continue };
            let first = first.max(oldest_driver.unwrap_or(0));
            // Only these branches can make a difference, as each is the first to run some image.
            let later = drivers_for_images.iter().copied().filter(|driver| *driver > first);
            let drivers = Vec::from_iter([first].into_iter().chain(later));
            needs.add(gpu, &drivers, &kernels);
        }
        let oldest = |gpus: &[SupportedGpu]| gpus.iter().map(|gpu| gpu.driver).min();
        needs.driver = oldest(&needs.complete).or(oldest(&needs.partial)).or(oldest_driver);
        needs
    }

    /// Lists `gpu` with the first of `drivers` that runs all kernels, or else any kernel.
    fn add(&mut self, gpu: &Capability, drivers: &[u32], files: &[Kernels<'_>]) {
        let mut partial = None;
        for &driver in drivers.iter().filter(|it| gpu.last_driver.is_none_or(|last| **it <= last)) {
            let runs = |image: &Image| {
                image.code.is_compatible_with(gpu.number, None) && driver_for_image(image) <= driver
            };
            let coverages = Vec::from_iter(files.iter().map(|file| file.coverage(runs)));
            let supported = SupportedGpu { number: gpu.number, driver };
            if coverages.iter().all(|coverage| *coverage == Coverage::All) {
                return self.complete.push(supported);
            }
            let runs_a_kernel = |(coverage, file): (&Coverage, &Kernels<'_>)| match coverage {
                Coverage::All => file.has_kernels(),
                coverage => *coverage != Coverage::None,
            };
            if coverages.iter().zip(files).any(runs_a_kernel) {
                partial.get_or_insert(supported);
            }
        }
        self.partial.extend(partial);
    }
}

/// Whether the CUDA major and NVIDIA's libraries support a GPU. Those libraries are judged by
/// their release, since much of their GPU code cannot be listed.
fn is_served(gpu: u32, major: Option<Version>, libraries: &[&Found]) -> bool {
    let serves = |library: &&Found| {
        let component = library.entry().component;
        let floor =
            library.version().and_then(|version| compat::minimum_gpu_of(component.name, version));
        let is_too_old = component.supports_same_gpus_as_release()
            && library.cuda().and_then(|cuda| compat::support(cuda, gpu))
                == Some(Support::Predates);
        floor.is_none_or(|(oldest_gpu, _)| gpu >= oldest_gpu) && !is_too_old
    };
    major.and_then(|major| compat::support(major, gpu)) != Some(Support::Dropped)
        && libraries.iter().all(serves)
}

/// Returns the oldest driver branch that can decompress an image and, for PTX, compile it.
fn driver_for_image(image: &Image) -> u32 {
    // PTX that is newer than the table needs a driver that is too.
    let after_newest = RELEASES.last().map_or(0, |newest| newest.driver + 1);
    let to_compile = image.code.ptx.map_or(0, |ptx| {
        compat::release_of_ptx(ptx).map_or(after_newest, |release| release.driver)
    });
    let to_decompress = match image.compression {
        Some((Compression::Zstd, _)) => compat::release(Version::new(&fatbin::FIRST_WITH_ZSTD)),
        _ => None,
    };
    to_compile.max(to_decompress.map_or(0, |release| release.driver))
}
