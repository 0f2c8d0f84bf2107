//! Creating a toolkit's file from the copy in the store, the folder of downloads that all toolkits
//! share.
//!
//! Text files are copied, so that an edit to one toolkit's header never affects another. A binary
//! is a copy-on-write clone if the file system supports that. Otherwise it is a hard link, which is
//! read-only because all toolkits share it.

use std::path::Path;
use std::{fs, io};

use cudascout_action::Digest;
use cudascout_base::files;
use memchr::memmem;

use super::{Store, StoredFile};

impl Store {
    /// Creates `path` from a stored file, in a layer whose final path is `prefix`. Returns the
    /// digest of the new file.
    pub fn place(&self, file: &StoredFile, path: &Path, prefix: &Path) -> io::Result<Digest> {
        let stored = self.path_of(file);
        if let Some(placeholder) = &file.placeholder {
            let (bytes, prefix) = (files::read(&stored)?, prefix.as_os_str().as_encoded_bytes());
            let bytes = with_prefix(&bytes, placeholder.as_bytes(), prefix, file.is_text)?;
            fs::write(path, &bytes)?;
            return set_mode(path, file, true).map(|()| Digest::of(bytes));
        }

        let is_cloned = !file.is_text && clone(&stored, path).is_ok();
        if file.is_text || is_cloned || fs::hard_link(&stored, path).is_err() {
            if !is_cloned {
                fs::copy(&stored, path)?;
            }
            set_mode(path, file, true)?;
        }
        // Making a hard link changes the file's ctime, so this renews the cached digest of the
        // store's file too.
        self.digest_cache.remember(path, file.digest);
        Ok(file.digest)
    }
}

/// Replaces conda's `placeholder` with the install `prefix`. In a binary, each C string that
/// contains the placeholder is padded with null bytes to its old length.
fn with_prefix(
    bytes: &[u8],
    placeholder: &[u8],
    prefix: &[u8],
    is_text: bool,
) -> io::Result<Vec<u8>> {
    let replace = |piece: &[u8]| {
        let (mut replaced, mut done) = (Vec::new(), 0);
        for start in memmem::find_iter(piece, placeholder) {
            replaced.extend([&piece[done..start], prefix].concat());
            done = start + placeholder.len();
        }
        [&replaced, &piece[done..]].concat()
    };
    if is_text {
        return Ok(replace(bytes));
    }
    if prefix.len() > placeholder.len() {
        return Err(io::Error::other(format!(
            "the install folder's path is too long for this conda package: the limit is {} bytes",
            placeholder.len()
        )));
    }
    let (mut bytes, mut from) = (bytes.to_vec(), 0);
    while let Some(start) = memmem::find(&bytes[from..], placeholder).map(|at| from + at) {
        from = memchr::memchr(0, &bytes[start..]).map_or(bytes.len(), |length| start + length);
        let mut string = replace(&bytes[start..from]);
        string.resize(from - start, 0);
        bytes[start..from].copy_from_slice(&string);
    }
    Ok(bytes)
}

#[cfg(unix)]
pub(super) fn set_mode(path: &Path, file: &StoredFile, is_writable: bool) -> io::Result<()> {
    let mode = if file.is_executable { 0o555 } else { 0o444 } | if is_writable { 0o200 } else { 0 };
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// Does nothing: on Windows, a read-only file could not be deleted or replaced either.
#[cfg(not(unix))]
pub(super) fn set_mode(_: &Path, _: &StoredFile, _: bool) -> io::Result<()> {
    Ok(())
}

/// Makes a copy-on-write clone (a reflink), as Btrfs and XFS support.
#[cfg(target_os = "linux")]
fn clone(from: &Path, to: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let (source, copy) = (fs::File::open(from)?, fs::File::create_new(to)?);
    // SAFETY: this `ioctl` takes two open file descriptors, and touches no memory.
    if unsafe { libc::ioctl(copy.as_raw_fd(), libc::FICLONE, source.as_raw_fd()) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    fs::remove_file(to).and(Err(error))
}

#[cfg(not(target_os = "linux"))]
fn clone(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_is_replaced_and_a_binary_keeps_its_length() {
        let replaced =
            |bytes: &[u8], is_text| with_prefix(bytes, b"/long", b"/p", is_text).unwrap();
        assert_eq!(replaced(b"a=/long/x:/long\n", true), b"a=/p/x:/p\n");
        assert_eq!(
            replaced(b"\0/long/x:/long\0end/long", false),
            b"\0/p/x:/p\0\0\0\0\0\0\0end/p\0\0\0"
        );
        assert!(with_prefix(b"\0/p", b"/p", b"/long", false).is_err());
    }
}
