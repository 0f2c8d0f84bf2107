//! Reads and writes Python wheels. It knows nothing of CUDA.
//!
//! A [`Wheel`] is unpacked into a scratch folder in the shape that an installer would give it.
//! There its files can be read and changed, and then packed again.
//!
//! This crate is internal to cudascout: its API may change in any release.

pub mod metadata;
mod name;
mod pack;
mod record;
mod requirement;
mod unpack;
mod wheel;

pub use name::{WheelName, is_wheel};
pub use pack::Compress;
pub use requirement::{Requirement, is_version, marker_environment, normalized};
pub use wheel::{Wheel, WheelFile};
