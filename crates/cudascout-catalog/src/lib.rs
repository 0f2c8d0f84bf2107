//! What NVIDIA ships and what runs where, as data. Nothing here reads the disk.
//!
//! This crate is internal to cudascout: its API may change in any release.

pub mod arch;
pub mod compat;
mod components;

pub use components::{
    Component, Entry, Group, Kind, LibraryName, Numbering, Package, Part, Registry, Tie,
    VersionMacros, Versioning, components, dll_version, entries, entry, identify_library,
    install_hint, lookup, lookup_need, may_be_known, package_for, wheel_name,
};
