//! Finds the CUDA on a machine, picks one set of parts that belong together, and loads them.
//!
//! CUDA arrives as pip wheels, conda packages, system toolkits and HPC modules, often several at
//! once. A [`Request`] selects one [`Toolkit`] from all of them, and never mixes two major versions
//! of CUDA.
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

pub use cudascout_base::{
    Arch, Error, ErrorKind, Os, Platform, Result, Source, Step, System, Trail, Verdict, Version,
};
pub use cudascout_catalog::Kind;
#[cfg(feature = "load")]
pub use cudascout_engine::Library;
pub use cudascout_engine::{Found, Installation, Request, Survey, Toolkit};
