//! Writing what cudascout stores, whole or not at all, and naming it by hash.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod digest;
pub mod disk;
pub mod links;
mod lock;

pub use digest::Digest;
pub use lock::Lock;
