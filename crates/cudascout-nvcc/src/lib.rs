//! Compiles with nvcc, through a cache and within the machine's memory.
//!
//! A front end fills in a [`Compilation`], and hands it to a [`Session`]. [`wrap`] takes one command
//! line of any other build.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod cache;
mod call;
mod compilation;
mod compile;
mod compiler;
mod host;
#[cfg(feature = "invariants")]
pub mod invariants;
mod jobs;
mod memory;
mod nvcc;
mod options;
mod size;
mod sources;
mod steps;
mod targets;
mod toolchain;
mod wrap;

pub use cache::depfile::prerequisites;
pub use cache::{KernelCache, Miss, Printed, Stats};
pub use call::Uncached;
pub use compilation::Compilation;
pub use compile::{Dependencies, Emit, Event, Output, Session};
pub use compiler::Outcome;
pub use host::Host;
pub use options::FileOptions;
pub use sources::{SourceFile, Sources, constant};
pub use targets::Ask;
pub use wrap::{Wrapped, wrap};
