//! Searches a machine for CUDA, selects one toolkit, and loads its libraries. The `cudascout` crate
//! re-exports the public part.
//!
//! A search has three stages:
//!
//! - Each *source* (`sources`) is one way to find CUDA, such as `CUDA_HOME` or conda.
//! - A *site* (`site`) is a place that a source found. The files of one CUDA major in a site are an
//!   *installation*.
//! - Selection (`select`) picks one installation as the *anchor*, and borrows the files that it
//!   lacks from others of the same major. The result is a *toolkit*.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod api;
#[cfg(feature = "load")]
mod load;
mod packages;
mod project;
mod replay;
mod select;
mod settings;
mod site;
mod sources;

pub use api::{Request, Survey, Toolkit};
#[cfg(feature = "load")]
pub use load::Library;
pub use packages::{InstalledPackage, Manager, RecordedFile, StoreName, WheelRecord};
pub use project::{ExactPackage, Lock, LockedPlatform, Need, Needs, Project, Versions};
pub use select::{Found, Origin, Resolution, ResolvedPart};
pub use settings::{Options, Setting};
pub use site::Installation;
pub use sources::{
    AddedFolder, PythonNeed, VenvSettings, added_by_path_files, is_conda_environment,
    is_tool_environment, managed_layers, nix, site_packages_of,
};
