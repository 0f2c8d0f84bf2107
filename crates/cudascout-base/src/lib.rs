//! The types that all of cudascout's crates share: versions, platforms, errors, the log of a search
//! ([`Trail`]), and a snapshot of the machine ([`System`]).
//!
//! This crate is internal to cudascout: its API may change in any release.
//!
//! The `cudascout` crate re-exports some of these types, so their documented methods are public
//! API. Methods that are only for cudascout's own crates are in `#[doc(hidden)]` blocks.

mod collections;
mod compiler_names;
mod error;
pub mod files;
pub mod logging;
mod platform;
mod requirement;
pub mod storage;
mod system;
mod trail;
pub mod vars;
mod version;

pub use collections::{Memo, distinct};
pub use compiler_names::is_host_compiler;
pub use error::{Context, Error, ErrorKind, Result};
pub use platform::{Arch, Os, Platform};
pub use requirement::{Requirement, parse_release};
pub use system::{Interpreter, System, process};
pub use trail::{Defect, PathProblem, Reason, Source, Step, Trail, Verdict, Via};
pub use version::Version;
