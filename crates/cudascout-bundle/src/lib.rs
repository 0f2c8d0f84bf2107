//! The engine behind `cudascout bundle`.
//!
//! [`bundle`] makes a folder with some programs, the CUDA libraries that they need, and their
//! licences. [`bundle_wheel`] makes a wheel take those libraries from NVIDIA's own wheels.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod check;
mod contents;
mod destination;
mod licences;
mod majors;
mod mentions;
mod options;
mod plug_ins;
mod record;
mod relink;
mod resolver;
mod wheel;
mod write;

use cudascout_base::Result;
use cudascout_engine::Request;

use crate::contents::Contents;
use crate::destination::Destination;
pub use crate::options::BundleOptions;
pub use crate::record::{GpuRecord, LibraryRecord, Record};
pub use crate::relink::relink;
pub use crate::wheel::{BundledWheel, bundle_wheel};

/// A finished bundle.
pub struct Bundle {
    /// The contents of its `bundle.json`.
    pub record: Record,
    /// Problems that may keep the bundle from running on another machine, or from being
    /// distributed.
    pub warnings: Vec<String>,
}

/// Creates a bundle. On failure, the output folder is left as it was. `request` selects the toolkit
/// that the libraries come from.
pub fn bundle(request: &Request, options: &BundleOptions) -> Result<Bundle> {
    let destination = Destination::new(options)?;
    let mut contents = Contents::of(request, options)?;
    let record = destination.fill(|folder| {
        let record = write::all(&mut contents, folder)?;
        check::on_an_empty_machine(&contents, folder).map(|()| record)
    })?;
    Ok(Bundle { record, warnings: contents.warnings })
}
