//! The engine behind `cudascout why` and `cudascout doctor`. It reads files, needs no GPU, and
//! never runs the program that it is asked about.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod checks;
mod finding;
mod fix;
mod gpu_code;
mod machine;
mod probe;
mod why;

pub use checks::{Checkup, doctor};
pub use finding::{Code, Finding, Severity};
pub use gpu_code::{Image, images};
pub use machine::{Machine, Stated};
pub use probe::{Prober, run_probe};
pub use why::{Explanation, FileReport, Node, for_platform_of, why};
