//! Checks a folder made by `cudascout bundle` against its list of libraries. The list is needed
//! since a program does not show every library that it opens.

use std::path::Path;

use cudascout_base::files;
use cudascout_inspect::BUNDLE_RECORD;
use serde::Deserialize;

use crate::finding::{Code, Finding};

#[derive(Deserialize)]
struct Record {
    libraries: Vec<Library>,
}

#[derive(Deserialize)]
struct Library {
    path: String,
}

/// Reports the libraries that are missing from a bundle. `path` is the bundle's folder, or a
/// program in it.
pub fn missing_libraries(path: &Path) -> Vec<Finding> {
    let path = files::real_or_same(path);
    let read = |folder| {
        let json = files::read(&Path::join(folder, BUNDLE_RECORD)).ok()?;
        Some((folder, serde_json::from_slice::<Record>(&json).ok()?))
    };
    let Some((folder, record)) = path.ancestors().take(3).find_map(read) else { return Vec::new() };
    let missing =
        record.libraries.iter().filter(|library| !files::join(folder, &library.path).exists());
    let finding = |library: &Library| {
        let message = format!("the bundle in {} has lost {}", folder.display(), library.path);
        Code::FileDamaged
            .error(message)
            .advice("copy the bundle again, or make it again with `cudascout bundle`")
    };
    missing.map(finding).collect()
}
