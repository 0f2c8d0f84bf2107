//! The form of every file in the cache: its length in four bytes, then one LZ4 block.

use std::path::Path;

use cudascout_base::files;
use cudascout_store::disk;

use crate::digest::Digest;

/// What was read is not what was stored.
pub struct Damaged;

/// Writes a file whole or not at all. Gives the bytes that it takes, which are none after a failure.
pub fn write(path: &Path, bytes: &[u8]) -> u64 {
    let packed = lz4_flex::block::compress_prepend_size(bytes);
    let written = disk::create_folder(path.parent().unwrap_or(path))
        .and_then(|()| disk::write(path, &packed));
    if let Err(error) = &written {
        log::debug!("not stored: {error}");
    }
    written.map_or(0, |()| packed.len() as u64)
}

/// The bytes that were written, as far as their form shows. `Ok(None)` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, Damaged> {
    let Ok(packed) = files::read(path) else { return Ok(None) };
    let (size, block) = lz4_flex::block::uncompressed_size(&packed).map_err(|_| Damaged)?;
    if size as u64 > files::LARGEST_FILE {
        return Err(Damaged);
    }
    lz4_flex::block::decompress(block, size).map(Some).map_err(|_| Damaged)
}

/// `folder/ab/cdef…`, so that no folder gets too many names.
pub fn path_for(folder: &Path, digest: Digest) -> std::path::PathBuf {
    let name = digest.to_string();
    folder.join(&name[..2]).join(&name[2..])
}
