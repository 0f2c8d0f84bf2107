//! The host compilers that `cudascout install` added.

use std::path::PathBuf;

use cudascout_base::{Result, System, Version, files, storage};
use cudascout_engine::ExactPackage;

/// gcc, binutils and a sysroot from conda-forge, in a folder named like `gcc-12-<hash>`.
#[derive(Clone, Debug)]
pub struct ManagedGcc {
    /// Its conda prefix.
    pub folder: PathBuf,
    /// gcc's major version.
    pub major: u32,
}

impl ManagedGcc {
    /// In its folder: the programs under their usual names, which conda's have not.
    pub const PROGRAMS: &str = "cudascout-bin";
    /// How the name of g++'s conda package starts.
    pub const PACKAGE: &str = "gxx_impl_";

    /// Those that are installed, newest first.
    pub fn all(system: &System) -> Vec<Self> {
        let folders = storage::compilers(system).map(|folder| files::versioned(&folder, "gcc-"));
        let folders = folders.unwrap_or_default().into_iter();
        folders.map(|(folder, version)| Self { folder, major: version.major() }).collect()
    }

    /// The one that these packages make, whether or not it is installed. They may make none.
    pub fn of(packages: &[ExactPackage], system: &System) -> Result<Option<Self>> {
        let gxx = packages.iter().find(|package| package.name.starts_with(Self::PACKAGE));
        let Some(major) = gxx.and_then(|gxx| Some(Version::within(&gxx.version)?.major())) else {
            return Ok(None);
        };
        let name = format!("gcc-{major}-{}", &ExactPackage::digest(packages)[..16]);
        Ok(Some(Self { folder: storage::compilers(system)?.join(name), major }))
    }

    /// One of its programs, such as `g++`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join(Self::PROGRAMS).join(name)
    }
}
