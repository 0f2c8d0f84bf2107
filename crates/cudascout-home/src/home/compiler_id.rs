//! An ID for a toolkit's compiler, so that builds notice a new compiler even though the generated
//! `CUDA_HOME` keeps its path.

use std::path::Path;
use std::time::SystemTime;

use cudascout_base::Result;
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::Toolkit;
use cudascout_store::{Digest, disk};

/// The file in a generated `CUDA_HOME` that contains a digest of its compiler's versions.
pub const FILE: &str = "cudascout-compiler";
/// The programs that generate an object's code, and the runtime that is linked into every program.
const PARTS: [(Kind, &str); 4] =
    [(Kind::Tool, "nvcc"), (Kind::Tool, "cicc"), (Kind::Tool, "ptxas"), (Kind::Lib, "cudart")];

/// Returns a digest of the versions and sizes of nvcc, cicc, ptxas and cudart.
///
/// Paths are left out, so every copy of the same packages has the same ID, and adding a library to
/// a project rebuilds nothing. If a part's full version is unknown, its file metadata (including
/// the modification time) is hashed instead.
pub fn of(toolkit: &Toolkit) -> String {
    let mut digest = Digest::default();
    for found in
        PARTS.into_iter().filter_map(|(kind, name)| toolkit.pick(catalog::entry(kind, name)))
    {
        let Ok(metadata) = found.path().metadata() else { continue };
        digest = match found.version().filter(|version| version.numbers().len() > 2) {
            Some(version) => digest.text(format!("{version} {}", metadata.len())),
            None => digest.size_and_mtime(&metadata),
        };
    }
    digest.hex()
}

/// Forces a recompile by updating the modification time of the home's `cuda_runtime.h`. nvcc
/// includes that header in every file, so any build that tracks headers sees all its CUDA objects
/// as out of date.
pub fn force_recompile(home: &Path) -> Result<()> {
    let header = home.join("include/cuda_runtime.h");
    // A symlink is left alone, because the new time would go to a file outside the home.
    match header.symlink_metadata() {
        Ok(metadata) if metadata.is_file() => disk::set_modified(&header, SystemTime::now()),
        _ => Ok(()),
    }
}
