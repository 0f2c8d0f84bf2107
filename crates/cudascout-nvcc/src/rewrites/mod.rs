//! The *rewrites*: every way in which cudascout departs from running the compiler's own commands.
//!
//! Each rewrite has a file, which says why it gives the compiler's result for every input. Each has
//! a `NAME` with a version number, which goes into the cache key of every result that it helps to
//! make. Raise the version when you change the rewrite, so that old results are not reused.
//!
//! [`only_arch`] and [`split_call`] turn a call into other calls, which have their own keys.

pub mod arch_list;
pub mod early_cicc;
pub mod fixed_names;
pub mod host_assembly;
pub mod only_arch;
pub mod relocate;
pub mod share_cicc;
pub mod split_call;
pub mod stable_names;

use cudascout_action::Key;

/// The names and versions of the rewrites: the changes to nvcc's steps, such as running cicc once
/// for two architectures. All are in the cache key of a whole call, since any of them may have
/// contributed to its result.
pub const ALL: [&str; 7] = [
    stable_names::NAME,
    fixed_names::NAME,
    arch_list::NAME,
    early_cicc::NAME,
    share_cicc::NAME,
    host_assembly::NAME,
    relocate::NAME,
];

/// Returns the part of a cache key that says which rewrites were applied.
pub fn key(names: &[&str]) -> Key {
    Key::default().with("the version of cudascout's rewrites", names)
}
