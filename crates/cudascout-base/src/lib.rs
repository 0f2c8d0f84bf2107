//! What every other cudascout crate speaks in: versions, platforms, errors and their trails, and a
//! snapshot of the machine.
//!
//! This crate is internal to cudascout: its API may change in any release.
//!
//! The `cudascout` crate re-exports some of these types, and promises their documented methods.
//! Those that only cudascout's own crates call are marked `#[doc(hidden)]`.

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
