//! Compiles with nvcc, in parallel and through a cache. A front end fills in a [`Compilation`], and
//! hands it to a [`Session`].
//!
//! This crate is internal to cudascout: its API may change in any release.

mod cache;
mod compilation;
mod compile;
mod host;
mod jobs;
mod nvcc;
mod options;
mod sources;
mod targets;

pub use cache::depfile::prerequisites;
pub use cache::{KernelCache, Miss};
pub use compilation::Compilation;
pub use compile::{Dependencies, Emit, Event, Output, Session};
pub use host::Host;
pub use options::FileOptions;
pub use sources::{SourceFile, Sources, constant};
pub use targets::Ask;
