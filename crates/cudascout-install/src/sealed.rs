//! *Sealed* files: text files whose last line is the checksum of the rest, so that an edit by the
//! user can be detected.

use std::path::Path;

use cudascout_action::Digest;
use cudascout_base::{Result, files};
use cudascout_store::disk;

const SEAL: &str = "# sha256 of the lines above: ";

/// Writes `text`, followed by a line with its checksum.
pub fn write(path: &Path, text: &str) -> Result<()> {
    disk::write(path, format!("{text}{SEAL}{}\n", Digest::of(text)).as_bytes())
}

/// Reads a sealed file. Returns the text before the checksum line, and whether the checksum
/// matches.
pub fn read(path: &Path) -> Option<(String, bool)> {
    let whole = String::from_utf8_lossy(&files::read(path).ok()?).into_owned();
    let (text, seal) = whole.rsplit_once(SEAL).unwrap_or((&whole, ""));
    Some((text.to_owned(), seal == format!("{}\n", Digest::of(text))))
}
