//! Tables of the components that NVIDIA ships, and of which CUDA releases, GPUs and drivers work
//! together. Nothing here reads the disk.
//!
//! This crate is internal to cudascout: its API may change in any release.

pub mod arch;
pub mod compat;
mod components;
mod python_packages;
mod runtime_compilers;

pub use components::{
    CUDA_11_COMPILER, Component, Entry, Group, Kind, LibraryName, Numbering, Package, Part,
    Registry, Tie, VersionMacros, Versioning, component_of_wheel, components, dll_version, entries,
    entry, first_wheel_without, identify_library, install_hint, install_name, lookup, lookup_need,
    lookup_needs, may_be_known, package_for, wheel_lacks_soname, wheel_library_folder, wheel_name,
};
pub use python_packages::{PythonPackage, WheelDiscovery, gpu_package_for, python_package};
pub use runtime_compilers::{CompileNeed, RuntimeCompiler, runtime_compiler};
