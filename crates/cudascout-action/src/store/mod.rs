//! Where cached results are kept on this machine. The store knows nothing about tools, and verifies
//! the digest of everything that it reads.

mod disk;
mod entry;

pub use self::disk::{DiskStore, SUBFOLDERS};
pub use self::entry::Entry;
