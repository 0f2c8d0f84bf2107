//! Links CUDA and compiles kernels from `build.rs`, with whatever toolkit the machine has: wheels,
//! conda, or a system toolkit. It needs no GPU.
//!
//! A `-sys` crate links libraries:
//!
//! ```no_run
//! fn main() -> Result<(), cudascout_build::Error> {
//!     cudascout_build::Link::new().libs(["cudart", "cublas"]).emit()?;
//!     Ok(())
//! }
//! ```
//!
//! A crate with kernels compiles them, in parallel and through a cache that is shared by all of
//! the user's projects:
//!
//! ```no_run
//! fn main() -> Result<(), cudascout_build::Error> {
//!     cudascout_build::Kernels::new().cuda(">=12").dir("kernels").library("kernels")?;
//!     Ok(())
//! }
//! ```
//!
//! With `DOCS_RS` or `CUDASCOUT_SKIP=1` set, both skip CUDA, and the crate still type-checks.

#![allow(clippy::needless_doctest_main, reason = "the examples are whole build scripts")]

mod arch;
mod cache;
mod compile;
mod embed;
mod host;
mod jobs;
mod kernels;
mod link;
mod nvcc;
mod options;
mod script;
mod sources;

pub use cudascout::{self, Error, Result};
pub use kernels::{Compiled, Cudart, Kernels};
pub use link::{Link, Linked, Rpath};
pub use options::FileOptions;

/// What `cudascout compile` shares. It is not public API, and changes in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::arch::{Sm, parse_gpus};
    pub use crate::cache::depfile::prerequisites;
    pub use crate::compile::{Emit, Event, Output, Session};
    pub use crate::host::Host;
}
