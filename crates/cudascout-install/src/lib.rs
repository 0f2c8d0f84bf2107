//! Installing toolkits and host compilers in the user's data folder, and pinning them in a project.
//!
//! Each package is downloaded once, into the *store*. A toolkit is made of *layers*: folders of
//! wheels or conda packages, whose files are linked or copied from the store. Each layer lists the
//! digests of its files, so that a file which the user has edited is recognised and never lost.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod attachment;
mod conda;
mod digest_cache;
mod fetcher;
mod gcc;
mod gcc_programs;
mod install;
mod installed;
mod layer;
mod lock_file;
mod locking;
mod names;
mod order;
mod pin;
mod project;
mod prune;
mod python;
mod release;
mod sealed;
mod set_aside;
mod store;
mod toolkit;
mod trust;
mod uninstall;
mod user;
mod wheel_hashes;
mod wheels;

pub use attachment::{Attachment, Preload, StartupConfig};
pub use digest_cache::DigestCache;
pub use gcc::lacks_gcc;
pub use install::{Install, LICENCE};
pub use installed::{InstallPlan, Installed};
pub use layer::Layer;
pub use locking::Update;
pub use pin::ProjectEdit;
pub use project::{LockMode, check_lock, no_project};
pub use prune::{Pruned, prune};
pub use release::{check_release, default_release, is_installable, parse_version};
pub use set_aside::SetAside;
pub use uninstall::uninstall;
pub use wheel_hashes::matches_wheel_record;
