//! The engine behind `cudascout why` and `cudascout doctor`. It reads files, needs no GPU, and
//! never runs the program that it is asked about.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod checks;
mod driver;
mod finding;
mod fix;
mod gpu_code;
mod machine;
mod probe;
mod why;
mod wording;

pub use checks::{Checkup, doctor};
pub use finding::{Code, Finding, Severity};
pub use fix::Fix;
pub use machine::{Assumed, Machine};
pub use probe::{Prober, run_probe};
pub use why::{Dependency, Explanation, FileReport, for_platform_of, why};
