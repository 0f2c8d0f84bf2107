use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use cudascout_base::files;
use cudascout_store::disk::Partial;

use crate::digest::Digest;

/// The contents of a file, and their digest. A clone shares the contents.
#[derive(Clone)]
pub struct Blob {
    digest: Digest,
    contents: Arc<Contents>,
}

/// Where a blob's bytes are. Large blobs are kept in temporary files, so that a compile that is
/// waiting for free memory uses little itself.
enum Contents {
    Memory(Vec<u8>),
    File(Partial),
}

impl Blob {
    /// Creates an in-memory blob.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { digest: Digest::of(&bytes), contents: Arc::new(Contents::Memory(bytes)) }
    }

    /// Creates a blob by moving the file at `path` into `folder`. The file is deleted when the last
    /// clone of the blob is dropped.
    pub(crate) fn take_file(path: &Path, folder: &Path) -> io::Result<Self> {
        let file = Partial::new_in(folder);
        fs::rename(path, file.path())?;
        Ok(Self { digest: Digest::of_file(file.path())?, contents: Arc::new(Contents::File(file)) })
    }

    /// Returns this blob with its bytes in a file. If they were in memory, they are written to
    /// `folder`.
    pub(crate) fn spilled_into(self, folder: &Path) -> io::Result<Self> {
        let Contents::Memory(bytes) = &*self.contents else { return Ok(self) };
        let file = Partial::new_in(folder);
        fs::write(file.path(), bytes)?;
        Ok(Self { digest: self.digest, contents: Arc::new(Contents::File(file)) })
    }

    /// Returns the SHA-256 digest of the contents.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Returns the size of the contents, in bytes.
    pub fn size(&self) -> io::Result<u64> {
        match &*self.contents {
            Contents::Memory(bytes) => Ok(bytes.len() as u64),
            Contents::File(file) => Ok(file.path().metadata()?.len()),
        }
    }

    /// Returns the contents, reading them from disk if they are not in memory.
    pub fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        match &*self.contents {
            Contents::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Contents::File(file) => files::read(file.path()).map(Cow::Owned),
        }
    }

    /// Creates a file with these contents at `path`. It may be a hard link to the blob's own file,
    /// so nothing may write to it.
    pub(crate) fn place_at(&self, path: &Path) -> io::Result<()> {
        match &*self.contents {
            Contents::Memory(bytes) => fs::write(path, bytes),
            Contents::File(file) => {
                fs::hard_link(file.path(), path).or_else(|_| fs::copy(file.path(), path).map(drop))
            }
        }
    }
}
