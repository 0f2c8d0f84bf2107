//! Libraries whose GPUs are not simply those of their CUDA release.

use std::ops::RangeInclusive;

use cudascout_base::Version;
use cudascout_base::prelude::*;

use super::Driver;
use super::gpus::capability;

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

/// One of PyTorch's indexes, each of which holds the builds for one CUDA release.
#[derive(Debug, PartialEq)]
pub struct PyTorchLine {
    cuda: [u32; 2],
    gpus: RangeInclusive<u32>,
}

/// Those with the newest PyTorch first: `cu126` went on to 2.14, and `cu128` ended with 2.11.
static PYTORCH: &[PyTorchLine] = &[
    PyTorchLine { cuda: [13, 0], gpus: 75..=121 },
    PyTorchLine { cuda: [12, 6], gpus: 50..=90 },
    PyTorchLine { cuda: [12, 8], gpus: 75..=121 },
    PyTorchLine { cuda: [11, 8], gpus: 37..=90 },
];

impl PyTorchLine {
    /// What to give pip as `--index-url`.
    pub fn index(&self) -> String {
        format!("https://download.pytorch.org/whl/cu{}{}", self.cuda[0], self.cuda[1])
    }
}

/// The line with the newest PyTorch that runs on these GPUs with this driver.
pub fn pytorch_line_for(gpus: &[u32], driver: Option<Driver>) -> Option<&'static PyTorchLine> {
    PYTORCH.iter().find(|line| {
        let has_code = |gpu: &u32| {
            line.gpus.contains(gpu) && capability(*gpu).is_none_or(|known| known.tegra.is_none())
        };
        gpus.iter().all(has_code)
            && driver.is_none_or(|driver| driver.runs(line.cuda[0]) != Some(false))
    })
}
