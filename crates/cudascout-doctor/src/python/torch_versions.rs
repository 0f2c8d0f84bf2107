//! Reads the version of an installed PyTorch, and the CUDA release that it is built for.

use cudascout_base::{Version, files};
use cudascout_inspect::torch::{assigned_in, cuda_in_version};

use super::distribution::Distribution;

/// The versions that identify a build of PyTorch.
#[derive(Clone, Copy)]
pub struct TorchVersions {
    /// PyTorch's own version, such as 2.8.0.
    pub version: Version,
    /// The CUDA release that PyTorch is built for, or `None` for a CPU build.
    pub cuda: Option<Version>,
}

impl TorchVersions {
    /// Reads the versions from the metadata of the package `torch`, and from its `version.py`.
    pub fn read(torch: &Distribution) -> Option<Self> {
        let source = files::read_text(&torch.path_of("torch/version.py")).unwrap_or_default();
        let in_source = |name| Version::find_in(assigned_in(&source, name)?);
        Some(Self {
            version: Version::find_in(&torch.version).or_else(|| in_source("__version__"))?,
            cuda: in_source("cuda").or_else(|| cuda_in_version(&torch.version)),
        })
    }
}
