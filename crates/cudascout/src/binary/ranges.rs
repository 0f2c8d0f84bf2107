use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::files;

/// Enough for the headers of a library, a program or an archive.
const HEAD: usize = 1024;

/// A file that is read in many small ranges. Only those past its head cost a system call.
pub struct Ranges {
    file: File,
    size: u64,
    head: Vec<u8>,
    at: u64,
}

impl Ranges {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut file, size) = files::open_with_size(path)?;
        let mut head = vec![0; HEAD];
        let count = file.read(&mut head)?;
        head.truncate(count);
        Ok(Self { file, size, head, at: 0 })
    }
}

impl Read for Ranges {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = match self.head.get(self.at as usize..) {
            Some(mut head) if head.len() >= bytes.len() => head.read(bytes)?,
            #[cfg(unix)]
            _ => std::os::unix::fs::FileExt::read_at(&self.file, bytes, self.at)?,
            #[cfg(windows)]
            _ => std::os::windows::fs::FileExt::seek_read(&self.file, bytes, self.at)?,
        };
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for Ranges {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (from, by) = match to {
            SeekFrom::Start(at) => (at, 0),
            SeekFrom::End(by) => (self.size, by),
            SeekFrom::Current(by) => (self.at, by),
        };
        self.at = from.checked_add_signed(by).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
