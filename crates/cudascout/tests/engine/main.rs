//! Tests of finding and loading CUDA, on fake machines and on real packages.
//!
//! Tests in a module `pip` or `full` fetch real packages; `cargo xtask test` runs them.

mod bad_input;
#[cfg(unix)]
mod binaries;
mod layouts;
#[cfg(all(target_os = "linux", feature = "load"))]
mod loading;
mod nix;
mod order;
#[cfg(target_os = "linux")]
mod properties;
mod python;
#[cfg(all(target_os = "linux", feature = "load"))]
mod real;
mod selection;
