//! Every way in which cudascout departs from running nvcc's own commands.
//!
//! Each rewrite has a file, which says why it gives nvcc's result for every input. Each has a name with
//! a version, which is in the key of whatever it helps to make. Change the version with the rewrite, so
//! that no result of the old one is served.

pub mod arch_list;
pub mod host_assembly;
pub mod relocate;
pub mod share_cicc;
pub mod stable_names;

use cudascout_action::Key;

/// The result of a whole call may come from any of them.
pub const ALL: [&str; 5] =
    [stable_names::NAME, arch_list::NAME, share_cicc::NAME, host_assembly::NAME, relocate::NAME];

/// The part of a key that says which rewrites were applied.
pub fn key(names: &[&str]) -> Key {
    Key::default().with("the version of cudascout's rewrites", names)
}
