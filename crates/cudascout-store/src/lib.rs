//! Atomic file writes, links, locks between processes, and the hash that names stored folders.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod digest;
pub mod disk;
pub mod links;
mod lock;

pub use digest::Digest;
pub use lock::Lock;
