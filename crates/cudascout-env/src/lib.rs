//! Makes any build system and any program use one CUDA toolkit.
//!
//! A [`Home`] shows a toolkit in the shape of `/usr/local/cuda`, wherever its parts came from. An
//! [`Environment`] points every tool's variables at that home.
//!
//! ```no_run
//! use std::process::Command;
//!
//! let toolkit = cudascout::Request::new().need("nvcc").find()?;
//! let environment = cudascout_env::Environment::new(&toolkit)?;
//! environment.apply(&mut Command::new("cmake")).args(["-S", ".", "-B", "build"]).status()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "commands")]
mod cache;
mod digest;
mod disk;
#[cfg(feature = "commands")]
mod environment;
mod home;
mod host_compiler;
#[cfg(feature = "commands")]
mod install;
mod links;
#[cfg(feature = "commands")]
mod nix;
#[cfg(feature = "commands")]
mod shell;

#[cfg(feature = "commands")]
pub use cache::KernelCache;
#[cfg(feature = "commands")]
pub use environment::Environment;
pub use home::Home;
#[cfg(feature = "commands")]
pub use install::{Install, uninstall};
#[cfg(feature = "commands")]
pub use shell::Shell;

/// What the other cudascout crates share. It is not public API, and changes in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::digest::Digest;
    pub use crate::home::import_library;
    pub use crate::host_compiler::{HostChoice, names_host_compiler};
    #[cfg(feature = "commands")]
    pub use crate::nix::NixSetup;
    pub mod disk {
        pub use crate::disk::*;
    }
}
