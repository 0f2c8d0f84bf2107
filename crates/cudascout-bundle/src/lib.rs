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
mod order;
mod plug_ins;
mod record;
mod relink;
mod supply;
mod wheel;
mod write;

use cudascout_base::Result;
use cudascout_engine::Request;

use crate::contents::Contents;
use crate::destination::Destination;
pub use crate::order::Order;
pub use crate::record::{GpuRecord, LibraryRecord, Record};
pub use crate::relink::relink;
pub use crate::wheel::{BundledWheel, bundle_wheel};

/// A bundle that was made.
pub struct Bundle {
    /// What its `bundle.json` says.
    pub record: Record,
    /// What may keep it from running elsewhere, or from being passed on.
    pub warnings: Vec<String>,
}

/// Makes the folder, whole or not at all. `request` selects the toolkit that the libraries come from.
pub fn bundle(request: &Request, order: &Order) -> Result<Bundle> {
    let destination = Destination::new(order)?;
    let mut contents = Contents::of(request, order)?;
    let record = destination.fill(|folder| {
        let record = write::all(&mut contents, folder)?;
        check::on_an_empty_machine(&contents, folder).map(|()| record)
    })?;
    Ok(Bundle { record, warnings: contents.warnings })
}
