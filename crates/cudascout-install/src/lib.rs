//! Putting toolkits and host compilers in the user's data folder, and pinning them in a project.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod conda;
mod gcc;
mod gcc_programs;
mod install;
mod installed;
mod layer;
mod locking;
mod order;
mod pin;
mod prune;
mod python;
mod release;
mod toolkit;
mod wheels;

pub use install::{Install, LICENCE};
pub use installed::Installed;
pub use layer::Layer;
pub use pin::pin;
pub use prune::{Pruned, prune};
pub use release::{default_release, is_installable, parse_version};
pub use toolkit::uninstall;
