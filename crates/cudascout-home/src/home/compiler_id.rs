//! Telling one compiler from another, so that builds notice a change although the home keeps its path.

use std::path::Path;
use std::time::SystemTime;

use cudascout_base::Result;
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::Toolkit;
use cudascout_store::{Digest, disk};

/// In a home: the ID of its compiler.
pub const FILE: &str = "cudascout-compiler";
/// What makes the code in an object, or is linked into every program.
const PARTS: [(Kind, &str); 4] =
    [(Kind::Tool, "nvcc"), (Kind::Tool, "cicc"), (Kind::Tool, "ptxas"), (Kind::Lib, "cudart")];

/// It is the same for every copy of the same packages, so that adding a library to a project rebuilds nothing.
/// A part whose package does not tell its version in full counts by its time too.
pub fn of(toolkit: &Toolkit) -> String {
    let mut digest = Digest::default();
    for found in
        PARTS.into_iter().filter_map(|(kind, name)| toolkit.pick(catalog::entry(kind, name)))
    {
        let Ok(file) = found.path().metadata() else { continue };
        digest = match found.version().filter(|version| version.numbers().len() > 2) {
            Some(version) => digest.text(format!("{version} {}", file.len())),
            None => digest.stamp(&file),
        };
    }
    digest.hex()
}

/// nvcc includes `cuda_runtime.h` in every file. So with a new time on that, any build that tracks headers compiles again.
pub fn outdate_objects(home: &Path) -> Result<()> {
    let header = home.join("include/cuda_runtime.h");
    // A link would lead to a file outside the home.
    match header.symlink_metadata() {
        Ok(entry) if entry.is_file() => disk::set_time(&header, SystemTime::now()),
        _ => Ok(()),
    }
}
