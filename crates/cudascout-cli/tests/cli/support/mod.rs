//! What the tests of several commands share.

mod mirror;
mod transcript;
mod workbench;

pub use mirror::Mirror;
pub use transcript::transcript;
pub use workbench::Workbench;
