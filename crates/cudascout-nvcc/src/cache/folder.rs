use std::path::{Path, PathBuf};

use cudascout_base::{Result, System, storage};
use cudascout_store::disk;

use super::stats::Stats;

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

    /// The bytes in it, and in what an older release left.
    pub fn size(&self) -> u64 {
        self.folders().map(|folder| disk::size(&folder)).sum()
    }

    /// What it has done since it was last cleaned.
    pub fn stats(&self) -> Stats {
        Stats::read(&self.0)
    }

    /// Empties it, and gives the bytes freed. A build that is running only loses time.
    pub fn clean(&self) -> Result<u64> {
        let size = self.size();
        self.folders().try_for_each(|folder| disk::retire(&folder)).map(|()| size)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let all = [self.0.clone(), self.0.with_file_name(storage::OLD_KERNELS)];
        all.into_iter().filter(|folder| folder.exists())
    }
}
