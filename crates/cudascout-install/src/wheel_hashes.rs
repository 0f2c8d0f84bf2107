//! The checksums in a wheel's `RECORD`, its list of installed files.

use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cudascout_action::Digest;
use cudascout_engine::RecordedFile;

/// Returns the SHA-256 digest that a wheel's `RECORD` lists for a file, if it lists one.
pub fn recorded_digest(file: &RecordedFile<'_>) -> Option<Digest> {
    let text = file.hash.strip_prefix("sha256=")?.trim_end_matches('=');
    let bytes: [u8; 32] = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?.try_into().ok()?;
    Some(bytes.into())
}

/// Returns whether the file at `path` matches its checksum in a wheel's `RECORD`. Returns `None` if
/// there is no SHA-256 checksum, or the file cannot be read.
pub fn matches_wheel_record(path: &Path, file: &RecordedFile<'_>) -> Option<bool> {
    Some(recorded_digest(file)? == Digest::of_file(path).ok()?)
}
