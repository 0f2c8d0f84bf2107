//! Libraries that dropped old GPUs earlier than CUDA itself did.

use cudascout_base::Version;

/// The libraries that dropped old GPUs before CUDA did. Each row has a component such as cuDNN, its
/// first version that needs a newer GPU, the oldest compute capability that this version supports,
/// and the release series before it.
const MINIMUM_GPUS: &[(&str, [u32; 2], u32, [u32; 2])] = &[("cudnn", [9, 11], 75, [9, 10])];

/// If this version of a component has dropped GPUs that its CUDA release still supports, returns
/// the oldest compute capability that it runs on and the last series that supports older GPUs. For
/// cuDNN 9.11 these are 75 and 9.10.
pub fn minimum_gpu_of(component: &str, version: Version) -> Option<(u32, Version)> {
    let applies = |floor: &&(&str, [u32; 2], u32, [u32; 2])| {
        floor.0 == component && version >= Version::new(&floor.1)
    };
    MINIMUM_GPUS
        .iter()
        .rfind(applies)
        .map(|(_, _, gpu, last_series)| (*gpu, Version::new(last_series)))
}

/// Returns the last release series of a component that supports `gpu`, if later series have dropped
/// that GPU.
pub fn last_series_for(component: &str, gpu: u32) -> Option<Version> {
    let first = MINIMUM_GPUS.iter().find(|(name, _, floor, _)| *name == component && gpu < *floor);
    first.map(|(.., last_series)| Version::new(last_series))
}
