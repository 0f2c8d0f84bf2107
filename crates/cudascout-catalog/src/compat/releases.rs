//! Each CUDA release: the driver that it shipped with, its PTX, and the GPUs that it builds for.

use cudascout_base::{Version, distinct};

use super::gpus::current_number;

/// A CUDA release, with its driver, its PTX version and the GPU architectures that it builds for.
#[derive(Debug)]
pub struct Release {
    cuda: [u32; 2],
    /// The driver branch that shipped with this release, such as 570.
    pub driver: u32,
    ptx: [u32; 2],
    /// The GPU architectures that this release is the first to compile for, such as 90 for sm_90.
    adds: &'static [u32],
    /// The GPU architectures that this release is the first to no longer compile for.
    drops: &'static [u32],
}

const fn row(
    cuda: [u32; 2],
    driver: u32,
    ptx: [u32; 2],
    adds: &'static [u32],
    drops: &'static [u32],
) -> Release {
    Release { cuda, driver, ptx, adds, drops }
}

/// Every known CUDA release, oldest first. The driver branches are from NVIDIA's release notes, and
/// a test checks the other columns against ptxas.
#[rustfmt::skip]
pub static RELEASES: &[Release] = &[
    row([9, 0],  384, [6, 0], &[30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70], &[]),
    row([9, 1],  387, [6, 1], &[72], &[]),
    row([9, 2],  396, [6, 2], &[], &[]),
    row([10, 0], 410, [6, 3], &[75], &[]),
    row([10, 1], 418, [6, 4], &[], &[]),
    row([10, 2], 440, [6, 5], &[], &[]),
    row([11, 0], 450, [7, 0], &[80], &[30, 32]),
    row([11, 1], 455, [7, 1], &[86], &[]),
    row([11, 2], 460, [7, 2], &[], &[]),
    row([11, 3], 465, [7, 3], &[], &[]),
    row([11, 4], 470, [7, 4], &[87], &[]),
    row([11, 5], 495, [7, 5], &[], &[]),
    row([11, 6], 510, [7, 6], &[], &[]),
    row([11, 7], 515, [7, 7], &[], &[]),
    row([11, 8], 520, [7, 8], &[89, 90], &[]),
    row([12, 0], 525, [8, 0], &[], &[35, 37]),
    row([12, 1], 530, [8, 1], &[], &[]),
    row([12, 2], 535, [8, 2], &[], &[]),
    row([12, 3], 545, [8, 3], &[], &[]),
    row([12, 4], 550, [8, 4], &[], &[]),
    row([12, 5], 555, [8, 5], &[], &[]),
    row([12, 6], 560, [8, 5], &[], &[]),
    row([12, 7], 565, [8, 6], &[], &[]),
    row([12, 8], 570, [8, 7], &[100, 101, 120], &[]),
    row([12, 9], 575, [8, 8], &[103, 121], &[]),
    row([13, 0], 580, [9, 0], &[88, 110], &[50, 52, 53, 60, 61, 62, 70, 72, 101]),
    row([13, 1], 590, [9, 1], &[], &[]),
    row([13, 2], 595, [9, 2], &[], &[]),
    row([13, 3], 610, [9, 3], &[], &[]),
    row([13, 4], 615, [9, 4], &[107], &[]),
    row([13, 5], 620, [9, 5], &[], &[]),
];

/// A CUDA version that drivers report, but that was never released as a toolkit.
const DRIVER_ONLY: [u32; 2] = [12, 7];
/// The first release that NVIDIA published as a full set of wheels.
const FIRST_IN_WHEELS: [u32; 2] = [11, 7];

impl Release {
    /// Returns the release's version, such as 12.8.
    pub fn cuda(&self) -> Version {
        Version::new(&self.cuda)
    }

    /// Returns the version of the PTX that this release's compilers write.
    pub fn ptx(&self) -> Version {
        Version::new(&self.ptx)
    }

    /// Returns the architectures that this release builds for, oldest first.
    pub fn targets(&self) -> Vec<u32> {
        let so_far = || RELEASES.iter().take_while(|earlier| earlier.cuda <= self.cuda);
        let added = so_far().flat_map(|release| release.adds).copied();
        distinct(added.filter(|number| !so_far().any(|release| release.drops.contains(number))))
    }

    /// Returns this release's number for a GPU's architecture, or `None` if it cannot build for
    /// that GPU. Thor is 101 in CUDA 12, and 110 in CUDA 13.
    pub fn target_for(&self, gpu: u32) -> Option<u32> {
        self.targets().into_iter().find(|target| current_number(*target) == gpu)
    }

    /// Returns whether this release can be installed from wheels.
    pub fn has_wheels(&self) -> bool {
        self.cuda >= FIRST_IN_WHEELS && self.cuda != DRIVER_ONLY
    }
}

/// Looks up a CUDA release. For a major without a minor, returns that major's first release.
pub fn release(cuda: Version) -> Option<&'static Release> {
    RELEASES.iter().find(|release| release.cuda().agrees_with(&cuda))
}

/// Returns the first release whose driver compiles this PTX version, or `None` if the PTX is newer
/// than every known release.
pub fn release_of_ptx(ptx: Version) -> Option<&'static Release> {
    RELEASES.iter().find(|release| release.ptx() >= ptx)
}

/// How well a CUDA release supports a GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    /// The release builds for the GPU, and its libraries have code for it.
    Full,
    /// The release has dropped support for the GPU, so none of its code runs there.
    Dropped,
    /// The release is older than the GPU. Its compilers cannot target the GPU, though its libraries
    /// may still run through PTX or through code for a related architecture.
    Predates,
}

/// Returns how well a CUDA release supports a GPU. Returns `None` if that is unknown, because the
/// release is newer than the table or only its major is given.
pub fn support(cuda: Version, gpu: u32) -> Option<Support> {
    // A dropped GPU is never supported again, so the newest known release also answers for later
    // ones.
    let known = RELEASES.iter().rfind(|release| {
        release.cuda() <= cuda || release.cuda[0] == cuda.major() && release.cuda[1] == 0
    })?;
    if gpu < known.targets()[0] {
        return Some(Support::Dropped);
    }
    let is_exact = known.cuda() == cuda.release();
    match known.target_for(gpu) {
        Some(_) => (known.cuda[0] == cuda.major()).then_some(Support::Full),
        None => is_exact.then_some(Support::Predates),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_has_dropped_a_gpu_or_serves_it_or_predates_it() {
        use Support::{Dropped, Full, Predates};
        for (cuda, gpu, expected) in [
            ("12.9", 70, Some(Full)),
            ("13.0", 70, Some(Dropped)),
            ("13", 61, Some(Dropped)),
            ("14.2", 70, Some(Dropped)),
            ("12", 37, Some(Dropped)),
            ("12.6", 120, Some(Predates)),
            ("12.8", 121, Some(Predates)),
            ("12.8", 110, Some(Full)),
            ("13.5", 130, Some(Predates)),
            ("12", 90, Some(Full)),
            ("12", 120, None),
            ("13.9", 130, None),
            ("14.0", 75, None),
        ] {
            assert_eq!(support(cuda.parse().unwrap(), gpu), expected, "{cuda} {gpu}");
        }
    }

    #[test]
    fn ptx_needs_the_driver_of_the_first_release_that_writes_it() {
        for (ptx, branch) in
            [("7.8", 520), ("8.5", 555), ("8.7", 570), ("8.8", 575), ("9.0", 580), ("9.4", 615)]
        {
            assert_eq!(release_of_ptx(ptx.parse().unwrap()).unwrap().driver, branch, "{ptx}");
        }
    }
}
