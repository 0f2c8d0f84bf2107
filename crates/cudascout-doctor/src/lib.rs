//! The engine behind `cudascout why` and `cudascout doctor`. It needs no GPU, and
//! never runs the program that it is asked about.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod checks;
mod demands;
mod driver;
mod finding;
mod fix;
mod machine;
mod probe;
mod severity;
mod why;
mod wording;

pub use checks::{Checkup, doctor};
pub use finding::{Code, Finding};
pub use fix::Fix;
pub use machine::{Assumed, Machine};
pub use probe::run_probe;
pub use severity::Severity;
pub use why::{Dependency, Explanation, FileReport, for_platform_of, why};
