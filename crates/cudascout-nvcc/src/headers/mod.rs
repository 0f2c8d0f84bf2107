//! Which files a preprocessor read, and which it looked for in vain.
//!
//! Its output names the files that it read. Nothing names the others, so the directives of those files
//! are read for every name that it can have looked up, and each look-up is repeated.

pub mod depfile;
mod directives;
mod lookups;
mod markers;
mod probes;
mod search_path;

pub use self::directives::Directives;
pub use self::lookups::{Observer, Reads, Scans};
pub use self::markers::{Markers, is_marker};
#[cfg(feature = "invariants")]
pub use self::probes::probes;
pub use self::search_path::SearchPath;
