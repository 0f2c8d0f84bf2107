//! Finds the CUDA on a machine, picks one set of parts that belong together, and loads them.
//!
//! CUDA arrives as pip wheels, conda packages, system toolkits and HPC modules, often several at
//! once. A [`Request`] selects one [`Toolkit`] from all of them, and never mixes two majors.
//!
//! ```
//! use cudascout::Request;
//!
//! fn main() -> cudascout::Result<()> {
//!     let Ok(toolkit) = Request::new().cuda(">=12")?.need("nvrtc").find() else {
//!         return Ok(()); // no CUDA here: carry on without it
//!     };
//!     let nvrtc = toolkit.lib("nvrtc")?;
//!     println!("NVRTC {:?} is {}", nvrtc.version(), nvrtc.path().display());
//!     for step in nvrtc.trail() {
//!         println!("{step}");
//!     }
//!     Ok(())
//! }
//! ```
//!
//! Finding only reads files. It needs no GPU, starts no process, and loads and writes nothing.
//! [`Toolkit::load`] loads a library with its dependencies, so `LD_LIBRARY_PATH` is not needed;
//! it is behind the default feature `load`.

#[allow(missing_docs, reason = "internal")]
mod binary;
#[allow(missing_docs, reason = "internal")]
mod catalog;
mod collections;
mod companions;
mod compat;
mod error;
mod files;
mod found;
mod installation;
mod ld_cache;
#[cfg(feature = "load")]
mod load;
#[allow(missing_docs, reason = "internal")]
mod loader;
mod platform;
mod process;
#[allow(missing_docs, reason = "internal")]
mod replay;
mod request;
mod requirement;
mod select;
mod site;
mod sources;
mod storage;
mod survey;
mod system;
mod toolkit;
mod trail;
#[allow(missing_docs, reason = "internal")]
mod vars;
mod version;

pub use catalog::Kind;
pub use error::{Error, ErrorKind, Result};
pub use found::Found;
pub use installation::Installation;
#[cfg(feature = "load")]
pub use load::Library;
pub use platform::{Arch, Os, Platform};
pub use request::Request;
pub use sources::Source;
pub use survey::Survey;
pub use system::{Interpreter, System};
pub use toolkit::Toolkit;
pub use trail::{Step, Trail, Verdict};
pub use version::Version;

/// What the other cudascout crates share. It is not public API, and changes in any release.
#[doc(hidden)]
pub mod internal {
    macro_rules! share {
        ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    share!(
        binary,
        catalog,
        companions,
        compat,
        files,
        loader,
        collections,
        replay,
        requirement,
        storage,
        vars
    );
    pub use crate::catalog::{Package, install_hint, package_for, wheel_name};
    pub use crate::sources::{managed_layers, nix, site_packages_of};
}
