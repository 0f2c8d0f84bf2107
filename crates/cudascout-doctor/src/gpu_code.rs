//! Whether the GPU code in a file will run.use std::collections::BTreeSet;
use std::path::Path;

use cudascout_base::Version;
use cudascout_binary::fatbin::GpuCode;
use cudascout_catalog::arch::Sm;
use cudascout_catalog::compat;

use crate::finding::{Code, Finding};

/// Why the file's code will not run on a GPU, or with a driver.
pub fn check(
    path: &Path,
    images: &[GpuCode],
    gpus: &[Sm],
    driver: Option<Version>,
) -> Vec<Finding> {
    let name = path.display();
    let too_new = |image: &GpuCode| {
        let needed = compat::driver_for_ptx(image.ptx?)?;
        driver.filter(|driver| driver.major() < needed).map(|driver| (needed, driver))
    };
    let verdict = |gpu: Option<Sm>| {
        let usable: Vec<_> =
            images.iter().filter(|image| gpu.is_none_or(|gpu| image.runs_on(gpu.number))).collect();
        let on = gpu.map(|gpu| format!(" for sm_{}", gpu.number)).unwrap_or_default();
        let rebuild = |gpu: Sm| {
            format!(
                "get a build for this GPU, or rebuild with CUDASCOUT_ARCH=sm_{0} or TORCH_CUDA_ARCH_LIST={1}.{2}",
                gpu.number,
                gpu.number / 10,
                gpu.number % 10
            )
        };
        if let (Some(gpu), []) = (gpu, usable.as_slice()) {
            let has: Vec<_> = images.iter().map(GpuCode::to_string).collect();
            return Some(
                Code::NoGpuCode
                    .error(format!("{name} has no code{on}, only {}", has.join(", ")))
                    .advice(rebuild(gpu)),
            );
        }
        let (needed, driver) = usable
            .iter()
            .map(|image| too_new(image))
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .min()?;
        let message = format!(
            "{name} has only PTX{on}, and that needs driver {needed} or later, not {driver}"
        );
        Some(Code::DriverTooOld.error(message).advice(format_args!(
            "upgrade the driver, or {}",
            gpu.map_or("rebuild with native code".to_owned(), rebuild)
        )))
    };
    let gpus = if gpus.is_empty() { vec![None] } else { gpus.iter().copied().map(Some).collect() };
    gpus.into_iter().filter(|_| !images.is_empty()).filter_map(verdict).collect()
}
