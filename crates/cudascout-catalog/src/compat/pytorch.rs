//! PyTorch's builds: which runs on a machine, and which versions of its companions go with it.

use std::ops::RangeInclusive;

use cudascout_base::{Arch, Version};

use super::Driver;
use super::gpus::capability;

/// The builds for one CUDA release, which have an index of their own.
#[derive(Debug, PartialEq)]
pub struct Line {
    cuda: [u32; 2],
    /// The last PyTorch that it has, unless it goes on.
    last: Option<[u32; 2]>,
    gpus: RangeInclusive<u32>,
    /// The Arm builds are for servers, and start at sm_80.
    has_arm: bool,
}

const OLDEST_GPU_ON_ARM: u32 = 80;

/// Those with the newest PyTorch come first.
static LINES: &[Line] = &[
    Line { cuda: [13, 2], last: None, gpus: 75..=121, has_arm: true },
    Line { cuda: [13, 0], last: Some([2, 14]), gpus: 75..=121, has_arm: true },
    Line { cuda: [12, 6], last: Some([2, 14]), gpus: 50..=90, has_arm: true },
    Line { cuda: [12, 8], last: Some([2, 11]), gpus: 75..=121, has_arm: true },
    Line { cuda: [11, 8], last: Some([2, 7]), gpus: 37..=90, has_arm: false },
];

/// The PyTorch from which on PyPI's Linux build is for a CUDA release.
const ON_PYPI: &[([u32; 2], [u32; 2])] =
    &[([2, 7], [12, 6]), ([2, 8], [12, 8]), ([2, 11], [13, 0]), ([2, 15], [13, 2])];

type Bounds = &'static [([u32; 2], &'static str)];

/// The packages that PyTorch's indexes hold with it. Each row is the PyTorch from which on a bound holds.
#[rustfmt::skip]
const COMPANIONS: &[(&str, Bounds)] = &[
    ("torchvision", &[
        ([2, 4], "==0.19.*"), ([2, 5], "==0.20.*"), ([2, 6], "==0.21.*"), ([2, 7], "==0.22.*"),
        ([2, 8], "==0.23.*"), ([2, 9], "==0.24.*"), ([2, 10], "==0.25.*"), ([2, 11], "==0.26.*"),
        ([2, 12], "==0.27.*"), ([2, 13], "==0.28.*"), ([2, 14], ">=0.29"),
    ]),
    ("torchaudio", &[
        ([2, 4], "==2.4.*"), ([2, 5], "==2.5.*"), ([2, 6], "==2.6.*"), ([2, 7], "==2.7.*"),
        ([2, 8], "==2.8.*"), ([2, 9], "==2.9.*"), ([2, 10], "==2.10.*"), ([2, 11], ">=2.11"),
    ]),
    ("torchcodec", &[
        ([2, 5], "==0.1.*"), ([2, 6], "==0.2.*"), ([2, 7], "==0.5.*"), ([2, 8], "==0.7.*"),
        ([2, 9], "==0.9.*"), ([2, 10], "==0.10.*"), ([2, 11], ">=0.12"),
    ]),
    // Each of these pins one PyTorch, so the installer picks among them.
    ("xformers", &[([2, 4], ">=0.0.27,<0.0.34"), ([2, 10], ">=0.0.35")]),
];

impl Line {
    /// The line with the newest PyTorch that runs on these GPUs with this driver.
    pub fn newest_for(gpus: &[u32], driver: Option<Driver>, arch: Arch) -> Option<&'static Self> {
        LINES.iter().find(|line| line.runs_on(gpus, driver, arch))
    }

    /// The line that PyPI's Linux build of a PyTorch is from.
    pub fn on_pypi(torch: Version) -> Option<&'static Self> {
        let (_, cuda) = ON_PYPI.iter().rfind(|(first, _)| Version::new(first) <= torch)?;
        LINES.iter().find(|line| line.cuda == *cuda)
    }

    /// Whether it has code for each GPU, and the driver runs that.
    pub fn runs_on(&self, gpus: &[u32], driver: Option<Driver>, arch: Arch) -> bool {
        let is_arm = arch == Arch::Aarch64;
        let has_code = |gpu: &u32| {
            self.gpus.contains(gpu)
                && (!is_arm || *gpu >= OLDEST_GPU_ON_ARM)
                && capability(*gpu).is_none_or(|known| known.tegra.is_none())
        };
        (self.has_arm || !is_arm)
            && gpus.iter().all(has_code)
            && driver.is_none_or(|driver| driver.runs(self.cuda[0]) != Some(false))
    }

    /// Its CUDA release.
    pub fn cuda(&self) -> Version {
        Version::new(&self.cuda)
    }

    /// The last PyTorch that it has, unless it goes on.
    pub fn last_torch(&self) -> Option<Version> {
        self.last.as_ref().map(|last| Version::new(last))
    }
}

/// The name of the index for a CUDA release, such as `cu126`.
pub fn index_name(cuda: Version) -> String {
    format!("cu{}{}", cuda.major(), cuda.minor().unwrap_or(0))
}

/// What to give pip as `--index-url`.
pub fn index_url(cuda: Version) -> String {
    format!("https://download.pytorch.org/whl/{}", index_name(cuda))
}

/// Whether a package is released together with PyTorch, and must move with it.
pub fn is_companion(package: &str) -> bool {
    COMPANIONS.iter().any(|(name, _)| *name == package)
}

/// The requirement for a companion that goes with a PyTorch, such as `torchvision==0.23.*`.
pub fn companion_for(package: &str, torch: Version) -> Option<String> {
    let (_, rows) = COMPANIONS.iter().find(|(name, _)| *name == package)?;
    let (_, bound) = rows.iter().rfind(|(first, _)| Version::new(first) <= torch)?;
    Some(format!("{package}{bound}"))
}

/// Whether a companion's import refuses a PyTorch that is for another CUDA than its own.
pub fn refuses_cuda(package: &str, version: Version, own: Version, torchs: Version) -> bool {
    match package {
        "torchaudio" if version < Version::new(&[2, 11, 1]) => own.release() != torchs.release(),
        "torchaudio" | "torchvision" => own.major() != torchs.major(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_line_that_runs_is_chosen() {
        for (gpu, driver, arch, index) in [
            (86, "580", Arch::X86_64, Some("cu132")),
            (86, "550", Arch::X86_64, Some("cu126")),
            (70, "580", Arch::X86_64, Some("cu126")),
            (120, "570", Arch::X86_64, Some("cu128")),
            (75, "470", Arch::X86_64, Some("cu118")),
            (90, "550", Arch::Aarch64, Some("cu126")),
            (75, "580", Arch::Aarch64, None),
            (87, "580", Arch::Aarch64, None),
        ] {
            let line = Line::newest_for(&[gpu], driver.parse().ok(), arch);
            assert_eq!(
                line.map(|line| index_name(line.cuda())).as_deref(),
                index,
                "{gpu} {driver}"
            );
        }
    }
}
