//! Describes a machine's GPUs, its NVIDIA driver, and its kind of host.
//!
//! [`Hardware::from_files`] only reads files, which is safe and quick. A caller that can query the
//! driver in a child process then overrides that information with [`Hardware::with_driver_report`].
//!
//! This crate is internal to cudascout: its API may change in any release.

mod gpu;
mod incompatibility;
pub mod kernel;
mod model;
mod platform;
mod tools;

pub use gpu::{Gpu, VISIBLE_DEVICES, list_gpus};
pub use incompatibility::Incompatibility;
pub use model::Hardware;
pub use platform::{HostKind, is_apptainer, is_slurm_job_without_gpu};
pub use tools::query_tools;
