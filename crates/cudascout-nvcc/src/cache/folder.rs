use std::path::{Path, PathBuf};

use cudascout_base::{Result, System, storage};
use cudascout_store::disk;

/// The folder of compiled kernels. Homes and installed toolkits are not in it.
#[derive(Clone, Debug)]
pub struct KernelCache(PathBuf);

impl KernelCache {
    /// The user's cache. It need not exist yet.
    pub fn new(system: &System) -> Result<Self> {
        storage::kernels(system).map(Self)
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The bytes in it.
    pub fn size(&self) -> u64 {
        disk::size(&self.0)
    }

    /// Empties it, and gives the bytes freed. A build that is running only loses time.
    pub fn clean(&self) -> Result<u64> {
        let size = self.size();
        if self.0.exists() {
            disk::retire(&self.0)?;
        }
        Ok(size)
    }
}
