//! Caches the compiles of nvcc, gcc and clang.
//!
//! A [`Call`] is one command line, and a [`Compiler`] looks up its result in the cache. On a miss
//! it asks `nvcc --dryrun` for the *plan*: the subprocesses, or *steps*, that nvcc would run. It
//! applies the *rewrites*, which are shortcuts that give the same output, and runs each step
//! through the cache. A C or C++ source is a single step.
//!
//! A result is stored with its *facts*: conditions such as "this header has this checksum" or "this
//! file does not exist". It is reused only while all of them are still true.
//!
//! A call that is not understood goes to the real compiler unchanged, for one of the reasons in
//! [`Uncached`]. [`wrap`] does all of this for one call from any build system.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod byte_search;
mod call;
mod compiler;
mod console;
mod headers;
#[cfg(feature = "invariants")]
pub mod invariants;
mod journal;
mod module_id;
mod plan;
mod rewrites;
mod steps;
mod toolchain;
mod uncached;
mod wrap;

pub use call::{Call, Role};
pub use compiler::{CompileReason, Compiled, Compiler, Inputs, Job};
pub use headers::depfile::prerequisites;
pub use journal::{CallRecord, Program, StepRecord, Verdict};
pub use rewrites::fixed_names::find_project_folder;
pub use toolchain::Toolchain;
pub use toolchain::variables::FOLDERS as FOLDER_VARIABLES;
pub use uncached::Uncached;
pub use wrap::{Wrapped, wrap};
