//! Libraries whose GPUs are not simply those of their CUDA release.

use cudascout_base::Version;

/// A component, the version from which on it needs a newer GPU, that GPU, and the series before.
const FLOORS: &[(&str, [u32; 2], u32, [u32; 2])] = &[("cudnn", [9, 11], 75, [9, 10])];

/// The oldest GPU of a component's version, and the last series that serves older ones, where that
/// is stricter than its CUDA release.
pub fn floor_of(component: &str, version: Version) -> Option<(u32, Version)> {
    let applies = |floor: &&(&str, [u32; 2], u32, [u32; 2])| {
        floor.0 == component && version >= Version::new(&floor.1)
    };
    FLOORS.iter().rfind(applies).map(|(_, _, gpu, before)| (*gpu, Version::new(before)))
}

/// The last series of a component that serves a GPU, if later ones have dropped it.
pub fn last_series_for(component: &str, gpu: u32) -> Option<Version> {
    let first = FLOORS.iter().find(|(name, _, floor, _)| *name == component && gpu < *floor);
    first.map(|(.., before)| Version::new(before))
}
