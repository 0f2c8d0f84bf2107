//! What the tests of several commands share.

mod mirror;
mod workbench;

pub use mirror::Mirror;
pub use workbench::Workbench;
