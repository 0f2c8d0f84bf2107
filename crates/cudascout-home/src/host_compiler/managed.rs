//! The host compilers that `cudascout install` added.

use std::path::PathBuf;

use cudascout_base::{Result, System, Version, files, storage};
use cudascout_engine::ExactPackage;

/// A gcc that cudascout installed from conda-forge, with binutils and a sysroot, in a folder named
/// like `gcc-12-<hash>`.
#[derive(Clone, Debug)]
pub struct ManagedGcc {
    /// The conda prefix that contains the compiler.
    pub folder: PathBuf,
    /// gcc's major version.
    pub major: u32,
}

impl ManagedGcc {
    /// The subfolder of an installed gcc that has its programs under their usual names: `g++` for
    /// conda's `x86_64-conda-linux-gnu-g++`.
    pub const PROGRAMS: &str = "cudascout-bin";
    /// The prefix of the name of g++'s conda package, as in `gxx_impl_linux-64`.
    pub const PACKAGE: &str = "gxx_impl_";

    /// Returns the installed compilers, newest first.
    pub fn all(system: &System) -> Vec<Self> {
        let folders = storage::compilers(system).map(|folder| files::versioned(&folder, "gcc-"));
        let folders = folders.unwrap_or_default().into_iter();
        folders.map(|(folder, version)| Self { folder, major: version.major() }).collect()
    }

    /// Returns the compiler that `packages` make up, whether or not it is installed. Returns `None`
    /// if they do not include g++.
    pub fn of(packages: &[ExactPackage], system: &System) -> Result<Option<Self>> {
        let gxx = packages.iter().find(|package| package.name.starts_with(Self::PACKAGE));
        let Some(major) = gxx.and_then(|gxx| Some(Version::find_in(&gxx.version)?.major())) else {
            return Ok(None);
        };
        let name = format!("gcc-{major}-{}", &ExactPackage::digest(packages)[..16]);
        Ok(Some(Self { folder: storage::compilers(system)?.join(name), major }))
    }

    /// Returns the path of one of the compiler's programs, such as `g++`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join(Self::PROGRAMS).join(name)
    }
}
