//! Test support: real toolkits where they can be installed, and fake machines for the layouts that
//! cannot.

#![allow(clippy::disallowed_methods, reason = "tests set up the environment that `System` reads")]
#![allow(missing_docs, reason = "never published")]

pub mod cross;
pub mod fake_binary;
pub mod fixtures;
pub mod fleet;
pub mod heavy_build;
mod layouts;
mod machine;
mod process;
#[cfg(target_os = "linux")]
pub mod servers;
mod wheel;

pub use layouts::WHOLE_PTX;
pub use machine::Machine;
#[cfg(target_os = "linux")]
pub use process::heed_interrupts;
pub use process::{Run, bare_command, in_fresh_process, online_command, shared_library};
pub use tempfile::TempDir;
pub use wheel::{TestWheel, install_wheel};

use std::path::{Path, PathBuf};

/// Creates a temporary folder, which is deleted on drop.
pub fn scratch() -> tempfile::TempDir {
    tempfile::Builder::new().prefix("cudascout-").tempdir().unwrap()
}

/// Returns the root of the repository.
pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// Writes a file, creating its parent folders.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    let mut file = std::fs::File::create(&path).unwrap();
    std::io::Write::write_all(&mut file, contents.as_ref()).unwrap();
    // If another test forks right now, its child inherits the open file, and running the file fails
    // with `ETXTBSY` until that child closes it. The child inherits this lock too, so waiting for
    // the lock waits for the close.
    file.lock().unwrap();
    drop(file);
    std::fs::File::open(path).unwrap().lock_shared().unwrap();
}

/// Asserts that a message contains some text, and shows the message if not.
#[track_caller]
pub fn assert_says(message: impl std::fmt::Display, expected_text: &str) {
    let message = message.to_string();
    assert!(message.contains(expected_text), "expected `{expected_text}` in:\n{message}");
}

/// Returns every file at or below a path, sorted. Links to folders are not followed.
pub fn files_below(path: &Path) -> Vec<PathBuf> {
    if !path.symlink_metadata().unwrap().is_dir() {
        return vec![path.to_owned()];
    }
    let entries = std::fs::read_dir(path).unwrap();
    let mut files: Vec<_> = entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect();
    files.sort();
    files
}
