//! Sets a toolkit up for builds: its *home* (a folder in the layout of `/usr/local/cuda`), its host
//! compiler, and the variables that the Nix hook sets.
//!
//! This crate is internal to cudascout: its API may change in any release.

pub mod cmake;
mod home;
pub mod host_compiler;
mod nix_setup;
pub mod rebuild;
pub mod wheel_caches;

pub use home::{AbandonedHome, Home, import_library, original_headers, owners_of_homes, wrappers};
pub use nix_setup::NixSetup;
