//! Runs tools through a content-addressed cache. This crate knows nothing about CUDA.
//!
//! An [`Action`] is one run of one tool. Its cache [`Key`] covers every input that is known before
//! the run. Inputs that only the run reveals, such as the headers that a preprocessor read, are
//! stored with the result as [`Fact`]s. A result is reused only while all its facts are still true.
//!
//! The [`Cache`] looks a result up, and on a miss has it made and stores it. The [`Executor`] runs
//! actions once the scheduler has a core and enough memory for them. Both can also use a [`remote`]
//! server.
//!
//! The *planner* is the caller that decides which actions to run and what they depend on. In
//! cudascout, that is `cudascout-nvcc`.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod action;
mod blob;
mod cache;
mod digest;
mod executor;
mod facts;
pub mod interrupt;
mod key;
mod notes;
mod outcome;
mod packing;
pub mod remote;
mod scheduler;
mod size;
mod store;

pub use action::{Action, Arg, Package, Tool};
pub use blob::Blob;
pub use cache::{Cache, CacheFolder, Made, Miss, Served, Sharing, Stats, UncachedCalls, Upload};
pub use digest::Digest;
pub use executor::{ExecuteError, Executor, WorkerError};
pub use facts::{
    Digests, Fact, FactContext, FileTime, ProbeCommand, Roots, first_on_path, timestamps,
};
pub use key::{Difference, Key};
pub use outcome::{Outcome, Printed};
pub use scheduler::{Parallelism, Stderr, Work, core_count, kill_when_thread_exits, was_killed};
pub use store::Entry;
