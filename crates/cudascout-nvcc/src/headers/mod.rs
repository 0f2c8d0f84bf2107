//! Finds which headers a compile read and which it searched for without success, and handles the
//! dependency files that list them.
//!
//! The preprocessor's output names the files that it read. Nothing reports the failed searches, so
//! each search is repeated here. The header names come from the directives that the preprocessor
//! printed (`-dI`), or else from scanning the files that it read.

pub mod assembly;
pub mod depfile;
mod directives;
pub mod executed;
pub mod host_depfile;
mod lookups;
mod markers;
pub mod precompiled;
pub mod preprocessed;
mod probes;
mod search_path;
pub mod sizes;

pub use self::directives::{Directives, Include};
pub use self::lookups::{Observer, Reads, Scans};
pub use self::markers::{Markers, is_marker};
#[cfg(feature = "invariants")]
pub use self::probes::probes;
pub use self::search_path::SearchPath;
