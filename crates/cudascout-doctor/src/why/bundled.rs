//! A bundle lists its libraries, since not all that a program opens can be told from the program.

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

/// The libraries that are gone from the bundle which `path` is, or is a program of.
pub fn gaps(path: &Path) -> Vec<Finding> {
    let path = files::real_or_same(path);
    let read = |folder| {
        let text = files::read(&Path::join(folder, BUNDLE_RECORD)).ok()?;
        Some((folder, serde_json::from_slice::<Record>(&text).ok()?))
    };
    let Some((folder, record)) = path.ancestors().take(3).find_map(read) else { return Vec::new() };
    let gone =
        record.libraries.iter().filter(|library| !files::join(folder, &library.path).exists());
    let finding = |library: &Library| {
        let message = format!("the bundle in {} has lost {}", folder.display(), library.path);
        Code::FileDamaged.error(message).advice("copy the bundle again, or make it again")
    };
    gone.map(finding).collect()
}
