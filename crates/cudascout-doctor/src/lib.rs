//! The engine behind `cudascout why` and `cudascout doctor`. It needs no GPU. `why` never runs
//! the program that it is asked about; `doctor` may import Python packages, in a child process.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod checks;
mod demands;
mod driver;
mod edited_files;
mod finding;
mod fix;
mod machine;
mod packages;
mod plan;
mod probe;
mod python;
mod report;
mod severity;
mod verdict;
mod wheel;
mod why;

pub use checks::{Checkup, RemoteCheck, doctor, lacks_link_stub};
pub use edited_files::EditedFiles;
pub use finding::{Code, Finding};
pub use fix::{Fix, Invocation};
pub use machine::{Assumed, Machine};
pub use packages::{preloads, why, why_package};
pub use plan::Plan;
pub use probe::run_probe;
pub use python::{Distribution, Manager, PythonEnvironment};
pub use report::Redactor;
pub use severity::Severity;
pub use verdict::{Cause, UsesGpu, Verdict};
pub use wheel::{WheelReport, why_wheel};
pub use why::{Dependency, Explanation, FileReport, for_platform_of};
