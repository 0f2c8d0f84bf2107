//! Each CUDA release: the driver that it shipped with, its PTX, and the GPUs that it builds for.

use cudascout_base::{Version, distinct};

use super::Driver;
use super::gpus::current_number;

/// One row of the table.
#[derive(Debug)]
pub struct Release {
    cuda: [u32; 2],
    /// The branch of the driver that it shipped with, which is the first to compile its PTX.
    pub driver: u32,
    ptx: [u32; 2],
    /// The architectures that it has and the release before has not.
    adds: &'static [u32],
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

/// Oldest first. The drivers are from NVIDIA's release notes; a test asks ptxas for the rest.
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

/// Only a driver has this number: there was no such toolkit.
const DRIVER_ONLY: [u32; 2] = [12, 7];
/// NVIDIA's wheels of a whole toolkit start here.
const FIRST_IN_WHEELS: [u32; 2] = [11, 7];

impl Release {
    /// Such as 12.8.
    pub fn cuda(&self) -> Version {
        Version::new(&self.cuda)
    }

    /// The version of the PTX that its compilers write.
    pub fn ptx(&self) -> Version {
        Version::new(&self.ptx)
    }

    /// The architectures that it builds for, oldest first.
    pub fn targets(&self) -> Vec<u32> {
        let so_far = || RELEASES.iter().take_while(|earlier| earlier.cuda <= self.cuda);
        let added = so_far().flat_map(|release| release.adds).copied();
        distinct(added.filter(|number| !so_far().any(|release| release.drops.contains(number))))
    }

    /// What it calls a GPU, if it builds for it. Thor is 101 to CUDA 12, and 110 to CUDA 13.
    pub fn target_for(&self, gpu: u32) -> Option<u32> {
        self.targets().into_iter().find(|target| current_number(*target) == gpu)
    }

    /// Whether it can be installed from wheels.
    pub fn has_wheels(&self) -> bool {
        self.cuda >= FIRST_IN_WHEELS && self.cuda != DRIVER_ONLY
    }
}

/// The row of a release, or of the first release of a bare major.
pub fn release(cuda: Version) -> Option<&'static Release> {
    RELEASES.iter().find(|release| release.cuda().agrees_with(&cuda))
}

/// The first release whose driver compiles this PTX, unless the PTX is newer than the table.
pub fn release_of_ptx(ptx: Version) -> Option<&'static Release> {
    RELEASES.iter().find(|release| release.ptx() >= ptx)
}

/// How a CUDA release stands to a GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    /// It builds for the GPU, and its libraries have code for it.
    Full,
    /// It has dropped the GPU, so nothing of it runs there.
    Dropped,
    /// It is older than the GPU. Its compilers cannot name the GPU, and its libraries may get by
    /// on PTX or on a relative's code.
    Predates,
}

/// `None` if the release is newer than the table, or only its major is known and that cannot tell.
pub fn support(cuda: Version, gpu: u32) -> Option<Support> {
    // What is dropped never comes back, so the last row speaks for later releases too.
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

/// The release to install for these GPUs and this driver, from `major` if one is given: the newest
/// whose PTX the driver compiles, or else the oldest that the driver runs at all.
pub fn best_release(gpus: &[u32], driver: Option<Driver>, major: Option<u32>) -> Option<Version> {
    let serves = |release: &&Release| {
        release.has_wheels()
            && major.is_none_or(|major| major == release.cuda[0])
            && gpus.iter().all(|gpu| release.target_for(*gpu).is_some())
            && driver.is_none_or(|driver| driver.runs(release.cuda[0]) != Some(false))
    };
    let is_whole = |release: &&Release| {
        driver.is_none_or(|driver| driver.is_at_least(release.cuda()) != Some(false))
    };
    let fitting = || RELEASES.iter().filter(serves);
    let best = fitting().rfind(is_whole).or_else(|| fitting().next())?.cuda();
    // A release that is newer than the table may well serve too, unless the driver rules it out.
    let is_open =
        RELEASES.last()?.cuda() == best && driver.and_then(|driver| driver.cuda) != Some(best);
    Some(if is_open { Version::new(&[best.major()]) } else { best })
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
    fn the_best_release_suits_every_gpu_and_the_driver() {
        for (gpus, driver, expected) in [
            (&[70][..], "580", "12.9"),
            (&[61, 89], "580", "12.9"),
            (&[89], "580", "13.0"),
            (&[89], "565", "12.6"),
            (&[75], "470", "11.7"),
            (&[90], "700", "13"),
            (&[103], "570", "12.9"),
            (&[37, 120], "580", ""),
        ] {
            assert_eq!(
                best_release(gpus, driver.parse().ok(), None),
                Version::exact(expected),
                "{gpus:?} {driver}"
            );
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
