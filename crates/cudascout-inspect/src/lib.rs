//! What a program or a wheel needs of the machine that runs it: libraries, GPUs, a driver and a
//! glibc. `why` reports these facts and `bundle` acts on them, so both stand on this crate.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod copies;
pub mod file_names;
mod gpus;
mod kernels;
mod opened;
mod symbols;
mod system;
pub mod torch;
mod wheel_binaries;
mod wheel_providers;
mod wheel_unlinked;

pub use copies::{copies_in, identify_copy};
pub use gpus::{GpuNeeds, SupportedGpu};
pub use kernels::{Coverage, Kernels};
pub use opened::{Opener, cuda_names, launches_kernels, linked_cuda, names_cuda};
pub use symbols::demangled;
pub use system::{
    DRIVER_LIBRARIES, SystemNeeds, is_on_every_linux, is_part_of_driver, is_part_of_glibc,
    is_part_of_windows,
};
pub use wheel_binaries::{WheelBinaries, WheelBinary, folder_in_site, starts_at_origin};
pub use wheel_providers::{Provided, provided_by};
pub use wheel_unlinked::{OpenedByPython, unlinked_call};

/// The file at the top of a bundle that says what the bundle holds.
pub const BUNDLE_RECORD: &str = "bundle.json";
