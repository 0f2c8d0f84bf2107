//! Reading and writing the cache's compressed files. Each has its uncompressed length in four
//! bytes, followed by one LZ4 block.

use std::path::Path;

use cudascout_base::files;
use cudascout_store::disk;

use crate::digest::Digest;

/// The error for a cache file that is corrupt.
pub struct Damaged;

/// Compresses `bytes` and writes them to `path` atomically. Returns the size of the file, or 0 if
/// the write failed.
pub fn write(path: &Path, bytes: &[u8]) -> u64 {
    let packed = lz4_flex::block::compress_prepend_size(bytes);
    let written = disk::create_folder(path.parent().unwrap_or(path))
        .and_then(|()| disk::write(path, &packed));
    if let Err(error) = &written {
        log::debug!("not stored: {error}");
    }
    written.map_or(0, |()| packed.len() as u64)
}

/// Reads and decompresses a file. Returns `Ok(None)` if it is missing or unreadable. Only the LZ4
/// encoding is checked here, so the caller must verify a checksum.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, Damaged> {
    let Ok(packed) = files::read(path) else { return Ok(None) };
    let (size, block) = lz4_flex::block::uncompressed_size(&packed).map_err(|_| Damaged)?;
    if size as u64 > files::MAX_FILE_SIZE {
        return Err(Damaged);
    }
    lz4_flex::block::decompress(block, size).map(Some).map_err(|_| Damaged)
}

/// Returns the path `folder/ab/cdef…` for the digest `abcdef…`. The subfolders keep any one folder
/// from getting too many files.
pub fn path_for(folder: &Path, digest: Digest) -> std::path::PathBuf {
    let name = digest.to_string();
    folder.join(&name[..2]).join(&name[2..])
}
