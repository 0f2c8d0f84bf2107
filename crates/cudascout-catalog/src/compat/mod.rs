//! Compatibility tables of CUDA releases, GPUs and drivers. These facts cannot be read from a
//! toolkit's files.
//!
//! A release, GPU or driver that is newer than these tables is never reported as incompatible: the
//! functions return `None` for "unknown".

mod best_release;
mod code;
mod driver;
mod gpu_names;
mod gpus;
mod libraries;
pub mod pytorch;
mod releases;
mod statuses;

pub use self::best_release::best_release;
pub use self::code::{native_code_runs, ptx_runs};
pub use self::driver::{Driver, cuda_of_l4t};
pub use self::gpu_names::{gpu_named, is_for_data_centres, parse_gpus};
pub use self::gpus::{CAPABILITIES, Capability, capability, current_number, gpu_of_tegra};
pub use self::libraries::{last_series_for, minimum_gpu_of};
pub use self::releases::{RELEASES, Release, Support, release, release_of_ptx, support};
pub use self::statuses::{STATUSES, Status, status};
