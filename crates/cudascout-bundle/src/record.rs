//! The format of `bundle.json`. It has no timestamps or absolute paths, so the same input gives the
//! same bytes.

use std::collections::BTreeMap;

use cudascout_inspect::SupportedGpu;
use serde::{Deserialize, Serialize};

/// What a bundle contains, and what the machine that runs it must have. Paths are relative to the
/// bundle's folder.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The version of this format.
    pub schema: u32,
    /// The platform, such as `x86_64-linux`.
    pub platform: String,
    /// The CUDA major version, if any file uses CUDA.
    pub cuda: Option<String>,
    /// The size of the programs, the libraries and the licences.
    pub bytes: u64,
    /// The oldest driver branch that is enough for at least one of the GPUs.
    pub driver: Option<String>,
    /// The GPUs for which every kernel has code, oldest first.
    pub gpus: Vec<GpuRecord>,
    /// The GPUs for which only some kernels have code. Absent in bundles from cudascout 0.1, as are
    /// `glibc` and `libstdcxx`.
    #[serde(default)]
    pub partial_gpus: Vec<GpuRecord>,
    /// The minimum glibc version, such as `2.34`.
    #[serde(default)]
    pub glibc: Option<String>,
    /// The symbol versions that libstdc++ must have, such as `GLIBCXX_3.4.29`.
    #[serde(default)]
    pub libstdcxx: Vec<String>,
    /// The libraries that the machine must have, besides the driver's.
    pub system_libraries: Vec<String>,
    /// The paths of the programs.
    pub programs: Vec<String>,
    /// The bundled libraries.
    pub libraries: Vec<LibraryRecord>,
    /// The paths of the links that give libraries other names.
    pub links: Vec<String>,
    /// The paths of the licence files.
    pub licenses: Vec<String>,
    /// The SHA-256 of each licence file, to detect edits. Absent in bundles from cudascout 0.1.
    #[serde(default)]
    pub license_digests: BTreeMap<String, String>,
}

/// A kind of GPU that a bundle runs on.
#[derive(Serialize, Deserialize)]
pub struct GpuRecord {
    /// The architecture, such as `sm_80`.
    pub arch: String,
    /// The oldest driver branch with which this GPU runs the bundle.
    pub driver: String,
}

/// A library in a bundle.
#[derive(Serialize, Deserialize)]
pub struct LibraryRecord {
    /// The library's path in the bundle.
    pub path: String,
    /// The CUDA component, such as `cublas`. `None` for the user's own libraries.
    pub component: Option<String>,
    /// The library's version, if known.
    pub version: Option<String>,
    /// The file's size.
    pub bytes: u64,
    /// For an NVIDIA library, whether its licence lists it as redistributable.
    pub redistributable: Option<bool>,
}

impl From<&SupportedGpu> for GpuRecord {
    fn from(gpu: &SupportedGpu) -> Self {
        Self { arch: format!("sm_{}", gpu.number), driver: gpu.driver.to_string() }
    }
}

impl Record {
    /// Returns the path of every file in the record.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        let libraries = self.libraries.iter().map(|library| &library.path);
        self.programs.iter().chain(libraries).chain(&self.links).chain(&self.licenses)
    }
}
