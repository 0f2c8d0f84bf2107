//! Compiles a list of CUDA sources, for `Kernels` in build scripts and for `cudascout compile`.
//!
//! A front end fills in a [`Compilation`], and passes it to a [`Session`]. The session works out
//! the nvcc commands, and `cudascout-nvcc` runs each one through the compiler cache.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod compilation;
mod jobs;
mod nvcc;
mod options;
mod session;
mod sources;
mod targets;

pub use compilation::Compilation;
pub use options::FileOptions;
pub use session::{Dependencies, Emit, Event, Output, Session};
pub use sources::{SourceFile, Sources, constant};
pub use targets::HardwareQuery;
