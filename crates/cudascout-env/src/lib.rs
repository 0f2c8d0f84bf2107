//! Makes any build system and any program use one CUDA toolkit.
//!
//! A [`Home`] shows a toolkit in the shape of `/usr/local/cuda`, wherever its parts came from. An
//! [`Environment`] points every tool's variables at that home.
//!
//! ```no_run
//! let toolkit = cudascout::Request::new().need("nvcc").find()?;
//! let environment = cudascout_env::Environment::new(&toolkit)?;
//! environment.command("cmake").args(["-S", ".", "-B", "build"]).status()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "environment")]
mod cache;
mod digest;
mod disk;
#[cfg(feature = "environment")]
mod environment;
mod home;
mod host_compiler;
#[cfg(feature = "environment")]
mod install;
mod links;
#[cfg(feature = "environment")]
mod nix;
#[cfg(feature = "environment")]
mod shell;

#[cfg(feature = "environment")]
pub use environment::Environment;
pub use home::Home;
#[cfg(feature = "environment")]
pub use shell::Shell;

/// What the other cudascout crates share. It is not public API, and changes in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::digest::Digest;
    pub use crate::home::import_library;
    pub use crate::host_compiler::{HostChoice, names_host_compiler};
    #[cfg(feature = "environment")]
    pub use crate::{cache::KernelCache, install::Install, install::uninstall, nix::NixSetup};
    pub mod disk {
        pub use crate::disk::*;
    }
}
