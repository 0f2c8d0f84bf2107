//! Reading programs and libraries, and working out what they load. Nothing is run.
//!
//! This crate is internal to cudascout: its API may change in any release.

pub mod companions;
mod format;
mod loader;

pub use format::{Binary, Import, Links, Ranges, check_archive, loader_name};
pub use loader::{Loader, Place, search_folders};
