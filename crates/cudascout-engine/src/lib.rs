//! Searches a machine, selects one toolkit, and loads it. The `cudascout` crate is its public face.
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
