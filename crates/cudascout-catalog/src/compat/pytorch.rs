//! PyTorch's CUDA builds: which build runs on a machine, and which versions of companion packages
//! such as torchvision go with it.

use std::ops::RangeInclusive;

use cudascout_base::{Arch, Version};

use super::Driver;
use super::gpus::capability;

/// The PyTorch builds for one CUDA release, which have a package index of their own, such as
/// `cu126`.
#[derive(Debug, PartialEq)]
pub struct CudaVariant {
    cuda: [u32; 2],
    /// The last PyTorch version built for this CUDA release, or `None` if new versions still are.
    last: Option<[u32; 2]>,
    gpus: RangeInclusive<u32>,
    /// Whether there are Arm builds. They are for servers, and support sm_80 and later.
    has_arm: bool,
}

const OLDEST_GPU_ON_ARM: u32 = 80;

/// The CUDA releases that PyTorch is built for. Those with the newest PyTorch version come first.
static CUDA_VARIANTS: &[CudaVariant] = &[
    CudaVariant { cuda: [13, 2], last: None, gpus: 75..=121, has_arm: true },
    CudaVariant { cuda: [13, 0], last: Some([2, 14]), gpus: 75..=121, has_arm: true },
    CudaVariant { cuda: [12, 6], last: Some([2, 14]), gpus: 50..=90, has_arm: true },
    CudaVariant { cuda: [12, 8], last: Some([2, 11]), gpus: 75..=121, has_arm: true },
    CudaVariant { cuda: [11, 8], last: Some([2, 7]), gpus: 37..=90, has_arm: false },
];

/// Pairs of a PyTorch version and the CUDA release of its Linux build on PyPI. Each row also covers
/// the later PyTorch versions, up to the next row.
const ON_PYPI: &[([u32; 2], [u32; 2])] =
    &[([2, 7], [12, 6]), ([2, 8], [12, 8]), ([2, 11], [13, 0]), ([2, 15], [13, 2])];

type Bounds = &'static [([u32; 2], &'static str)];

/// The packages that are released together with PyTorch, such as torchvision. Each pair is a
/// PyTorch version and the package's matching version requirement, which applies until the next
/// pair.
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
    // Each xformers release requires one exact PyTorch version, so the installer can pick the right
    // one from a range.
    ("xformers", &[([2, 4], ">=0.0.27,<0.0.34"), ([2, 10], ">=0.0.35")]),
];

impl CudaVariant {
    /// Returns the builds with the newest PyTorch version that run on these GPUs with this driver.
    pub fn newest_for(gpus: &[u32], driver: Option<Driver>, arch: Arch) -> Option<&'static Self> {
        CUDA_VARIANTS.iter().find(|variant| variant.runs_on(gpus, driver, arch))
    }

    /// Returns the CUDA variant that PyPI's Linux build of this PyTorch version belongs to.
    pub fn on_pypi(torch: Version) -> Option<&'static Self> {
        let (_, cuda) = ON_PYPI.iter().rfind(|(first, _)| Version::new(first) <= torch)?;
        CUDA_VARIANTS.iter().find(|variant| variant.cuda == *cuda)
    }

    /// Returns whether these builds have code for every GPU in `gpus`, and the driver can run that
    /// code.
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

    /// Returns the CUDA release that these builds are for.
    pub fn cuda(&self) -> Version {
        Version::new(&self.cuda)
    }

    /// Returns the last PyTorch version built for this CUDA release, or `None` if new versions
    /// still are.
    pub fn last_torch(&self) -> Option<Version> {
        self.last.as_ref().map(|last| Version::new(last))
    }
}

/// Returns the name of PyTorch's package index for a CUDA release, such as `cu126`.
pub fn index_name(cuda: Version) -> String {
    format!("cu{}{}", cuda.major(), cuda.minor().unwrap_or(0))
}

/// Returns the URL of PyTorch's package index for a CUDA release, for pip's `--index-url`.
pub fn index_url(cuda: Version) -> String {
    format!("https://download.pytorch.org/whl/{}", index_name(cuda))
}

/// Returns whether a package is released together with PyTorch, so that the two must be upgraded
/// together.
pub fn is_companion(package: &str) -> bool {
    COMPANIONS.iter().any(|(name, _)| *name == package)
}

/// Returns the requirement for the version of `package` that matches a PyTorch version, such as
/// `torchvision==0.23.*`.
pub fn companion_for(package: &str, torch: Version) -> Option<String> {
    let (_, rows) = COMPANIONS.iter().find(|(name, _)| *name == package)?;
    let (_, bound) = rows.iter().rfind(|(first, _)| Version::new(first) <= torch)?;
    Some(format!("{package}{bound}"))
}

/// Returns whether importing this version of `package` fails because it was built for
/// `package_cuda` and PyTorch for `torch_cuda`.
pub fn rejects_cuda_mismatch(
    package: &str,
    version: Version,
    package_cuda: Version,
    torch_cuda: Version,
) -> bool {
    match package {
        "torchaudio" if version < Version::new(&[2, 11, 1]) => {
            package_cuda.release() != torch_cuda.release()
        }
        "torchaudio" | "torchvision" => package_cuda.major() != torch_cuda.major(),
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
            let variant = CudaVariant::newest_for(&[gpu], driver.parse().ok(), arch);
            assert_eq!(
                variant.map(|variant| index_name(variant.cuda())).as_deref(),
                index,
                "{gpu} {driver}"
            );
        }
    }
}
