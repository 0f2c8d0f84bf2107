//! `bundle.json`. It holds no time and no path of the machine, so that equal input gives equal bytes.

use std::collections::BTreeMap;

use cudascout_inspect::SupportedGpu;
use serde::{Deserialize, Serialize};

/// What a bundle holds, and what the machine that runs it must have. Paths are from its top.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The version of this format.
    pub schema: u32,
    /// Such as `x86_64-linux`.
    pub platform: String,
    /// The CUDA major, if anything in it uses CUDA.
    pub cuda: Option<String>,
    /// The size of the programs, the libraries and the licences.
    pub bytes: u64,
    /// The oldest branch of the driver that will do for any of the GPUs.
    pub driver: Option<String>,
    /// The GPUs for which every kernel has code, oldest first.
    pub gpus: Vec<GpuRecord>,
    /// The GPUs for which only some kernels have code. Bundles of 0.1 lack this and the next two.
    #[serde(default)]
    pub partial_gpus: Vec<GpuRecord>,
    /// The oldest glibc that will do, such as `2.34`.
    #[serde(default)]
    pub glibc: Option<String>,
    /// The symbol versions that libstdc++ must have, such as `GLIBCXX_3.4.29`.
    #[serde(default)]
    pub libstdcxx: Vec<String>,
    /// The libraries that the machine must have, besides the driver's.
    pub system_libraries: Vec<String>,
    /// The programs.
    pub programs: Vec<String>,
    /// The libraries.
    pub libraries: Vec<LibraryRecord>,
    /// The other names of libraries.
    pub links: Vec<String>,
    /// The texts of the licences.
    pub licenses: Vec<String>,
    /// The SHA-256 of each of those, which tells whether it has been edited. Bundles of 0.1 have none.
    #[serde(default)]
    pub license_digests: BTreeMap<String, String>,
}

/// A kind of GPU that a bundle runs on.
#[derive(Serialize, Deserialize)]
pub struct GpuRecord {
    /// Such as `sm_80`.
    pub arch: String,
    /// The oldest branch of the driver that will do for it.
    pub driver: String,
}

/// A library in a bundle.
#[derive(Serialize, Deserialize)]
pub struct LibraryRecord {
    /// Its file.
    pub path: String,
    /// Such as `cublas`. The user's own have none.
    pub component: Option<String>,
    /// Its version, if that is known.
    pub version: Option<String>,
    /// Its size.
    pub bytes: u64,
    /// For one of NVIDIA's, whether its licence lists it as a file that may be passed on.
    pub redistributable: Option<bool>,
}

impl From<&SupportedGpu> for GpuRecord {
    fn from(gpu: &SupportedGpu) -> Self {
        Self { arch: format!("sm_{}", gpu.number), driver: gpu.driver.to_string() }
    }
}

impl Record {
    /// Every file that it lists.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        let libraries = self.libraries.iter().map(|library| &library.path);
        self.programs.iter().chain(libraries).chain(&self.links).chain(&self.licenses)
    }
}
