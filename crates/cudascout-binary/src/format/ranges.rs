//! Reads byte ranges of a file with bounds checks, so that a large library is never read whole.

use std::borrow::Cow;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use cudascout_base::{Defect, files};

/// How many bytes are read when a file is opened: enough for the headers of a binary or an archive.
const HEAD_SIZE: usize = 1024;
/// The most that one read may ask for. The largest table in NVIDIA's libraries or PyTorch's takes
/// under 20 MiB.
const LARGEST_RANGE: u64 = 1 << 30;

/// How many bytes are read at a time when a file is searched for a byte string.
const CHUNK_SIZE: u64 = 256 * 1024;

/// A file that is read in many small ranges. Its first bytes are cached, so reading them costs no
/// system call.
pub struct Ranges {
    file: File,
    size: u64,
    head: Vec<u8>,
}

impl Ranges {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut file, size) = files::open_with_size(path)?;
        let mut head = vec![0; HEAD_SIZE];
        let count = file.read(&mut head)?;
        head.truncate(count);
        Ok(Self { file, size, head })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn bytes(&self, at: u64, length: u64) -> Result<Cow<'_, [u8]>, Defect> {
        self.require(at, length)?;
        if length > LARGEST_RANGE {
            return Err(Defect::Damaged("it claims a table of over 1 GiB".to_owned()));
        }
        if let Some(bytes) = self.head.get(at as usize..(at + length) as usize) {
            return Ok(bytes.into());
        }
        let mut bytes = vec![0; length as usize];
        #[cfg(unix)]
        std::os::unix::fs::FileExt::read_exact_at(&self.file, &mut bytes, at)?;
        #[cfg(not(unix))]
        io::Seek::seek(&mut &self.file, io::SeekFrom::Start(at))
            .and_then(|_| (&self.file).read_exact(&mut bytes))?;
        Ok(bytes.into())
    }

    /// Reads a little-endian number of `width` bytes.
    pub fn number(&self, at: u64, width: u64) -> Result<u64, Defect> {
        Ok(little_endian(&self.bytes(at, width)?))
    }

    /// Reads a null-terminated string that takes at most `longest` bytes.
    pub fn c_string(&self, at: u64, longest: u64) -> Result<String, Defect> {
        let bytes = self.bytes(at, longest.min(self.size.saturating_sub(at)))?;
        let string = CStr::from_bytes_until_nul(&bytes)
            .map_err(|_| Defect::Damaged("a string is not null-terminated".to_owned()))?;
        Ok(string.to_string_lossy().into_owned())
    }

    /// Returns the offset of the first `needle` within `range`. The file is read in chunks.
    pub fn find(&self, range: Range<u64>, needle: &[u8]) -> Result<Option<u64>, Defect> {
        let finder = memchr::memmem::Finder::new(needle);
        for at in range.clone().step_by(CHUNK_SIZE as usize) {
            let chunk = self.bytes(at, (CHUNK_SIZE + needle.len() as u64).min(range.end - at))?;
            if let Some(offset) = finder.find(&chunk) {
                return Ok(Some(at + offset as u64));
            }
        }
        Ok(None)
    }

    /// Calls `visit` with the offset of each `needle` within `range`. Stops at a read error.
    pub fn for_each(&self, range: Range<u64>, needle: &[u8], mut visit: impl FnMut(u64)) {
        let (finder, overlap) = (memchr::memmem::Finder::new(needle), needle.len() as u64 - 1);
        for at in range.clone().step_by(CHUNK_SIZE as usize) {
            let Ok(chunk) = self.bytes(at, (CHUNK_SIZE + overlap).min(range.end - at)) else {
                return;
            };
            finder.find_iter(&chunk).for_each(|offset| visit(at + offset as u64));
        }
    }

    /// Calls `read` with the offset of each `needle` within `range`, and returns its first `Some`.
    pub fn find_map<T>(
        &self,
        mut range: Range<u64>,
        needle: &[u8],
        read: impl Fn(u64) -> Option<T>,
    ) -> Option<T> {
        loop {
            let at = self.find(range.clone(), needle).ok()??;
            match read(at) {
                None => range.start = at + 1,
                answer => return answer,
            }
        }
    }

    /// Checks that a range lies within the file. Loading a truncated library would kill the process
    /// with `SIGBUS`.
    pub fn require(&self, at: u64, length: u64) -> Result<(), Defect> {
        if at.saturating_add(length) <= self.size { Ok(()) } else { Err(Defect::Truncated) }
    }
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
}
