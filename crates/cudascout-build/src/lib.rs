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

mod embed;
mod kernels;
mod link;
mod script;

pub use cudascout::{self, Error, Result};
pub use cudascout_compile::FileOptions;
pub use kernels::{Compiled, Cudart, Kernels};
pub use link::{Link, Linked, Rpath};
