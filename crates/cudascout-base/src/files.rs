//! Helpers for reading files and folders, with size limits, and for handling paths.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Version;
use crate::collections::distinct;

/// The maximum depth, in folders, of a recursive directory walk.
pub const MAX_DEPTH: usize = 64;

/// The size limit in bytes for configuration files and package metadata. Real ones take a few MiB
/// at most.
pub const MAX_TEXT_SIZE: u64 = 64 << 20;
/// The size limit in bytes for files that [`read`] loads into memory.
pub const MAX_FILE_SIZE: u64 = 1 << 30;

/// Opens a regular file, and refuses anything else. Opening a FIFO would block for ever.
pub fn open(path: &Path) -> io::Result<File> {
    open_with_size(path).map(|(file, _)| file)
}

/// Opens a regular file, and returns it with its size in bytes.
pub fn open_with_size(path: &Path) -> io::Result<(File, u64)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok((File::open(path)?, metadata.len()))
}

/// Reads a whole file, such as a source file or a compiled kernel. Fails if the file is larger than
/// [`MAX_FILE_SIZE`].
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_whole(path, MAX_FILE_SIZE)
}

/// Reads a whole file. Fails without reading anything if the file is larger than `limit` bytes.
pub fn read_whole(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open_with_size(path)?;
    check_limit(size, limit).and_then(|()| read_up_to(file, size, limit))
}

/// Reads at most the first `limit` bytes of a file.
pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open_with_size(path)?;
    read_up_to(file, size, limit)
}

fn read_up_to(file: File, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a whole text file. Returns `None` if the file cannot be read or is larger than
/// [`MAX_TEXT_SIZE`].
pub fn read_text(path: &Path) -> Option<String> {
    try_read_text(path).ok()
}

/// Reads a whole text file like [`read_text`], but returns the error if that fails.
pub fn try_read_text(path: &Path) -> io::Result<String> {
    read_whole(path, MAX_TEXT_SIZE).map(|bytes| as_text(&bytes))
}

/// Fails if the file is larger than `limit` bytes. A missing file is not an error.
pub fn check_size(path: &Path, limit: u64) -> io::Result<()> {
    fs::metadata(path).map_or(Ok(()), |file| check_limit(file.len(), limit))
}

fn check_limit(size: u64, limit: u64) -> io::Result<()> {
    if size <= limit {
        return Ok(());
    }
    let (count, unit) = if limit < 1 << 30 { (limit >> 20, "MiB") } else { (limit >> 30, "GiB") };
    Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {count} {unit}")))
}

/// Reads at most the first `limit` bytes of a file as text, which is enough to tell the file's
/// type.
pub fn read_text_start(path: &Path, limit: u64) -> Option<String> {
    read_start(path, limit).ok().map(|bytes| as_text(&bytes))
}

/// Decodes UTF-8, replacing invalid bytes and dropping a leading byte order mark.
fn as_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned()
}

/// Returns the sorted names of the entries in `folder` that `wanted` accepts. A missing folder
/// counts as empty.
pub fn names(folder: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_not_found(&error) => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.flatten().map(|entry| entry.file_name()).flat_map(OsString::into_string);
    Ok(distinct(names.filter(|name| wanted(name))))
}

/// Returns the entries of `folder` whose name is `prefix` followed by a version, newest first. For
/// example, the prefix `cuda-` matches `cuda-12.4`.
pub fn versioned(folder: &Path, prefix: &str) -> Vec<(PathBuf, Version)> {
    let version = |name: &str| {
        let rest = name.strip_prefix(prefix)?;
        if rest.starts_with(|c: char| c.is_ascii_digit()) { Version::find_in(rest) } else { None }
    };
    let names = names(folder, |name| version(name).is_some()).unwrap_or_default();
    let mut found: Vec<_> =
        names.iter().filter_map(|name| Some((folder.join(name), version(name)?))).collect();
    found.sort_by_key(|(_, version)| Reverse(*version));
    found
}

/// Returns whether the error only means that the path does not exist.
pub fn is_not_found(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Returns the path's file name, or an empty string if it has none or the name is not UTF-8.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Joins a `/`-separated relative path with the platform's own separator.
pub fn join(base: &Path, relative: &str) -> PathBuf {
    let mut path = PathBuf::with_capacity(base.as_os_str().len() + 1 + relative.len());
    path.push(base);
    for part in relative.split('/').filter(|part| !part.is_empty()) {
        path.push(part);
    }
    path
}

/// Returns the path with its symlinks resolved, or unchanged if they cannot be resolved.
pub fn real_or_same(path: &Path) -> PathBuf {
    real(path).unwrap_or_else(|_| path.to_owned())
}

/// Returns the path with its symlinks resolved. On Windows it avoids the `\\?\` prefix, which many
/// tools reject.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    #[cfg(windows)]
    return dunce::canonicalize(path);
    #[cfg(not(windows))]
    fs::canonicalize(path)
}

/// Identifies a file or folder regardless of the path that leads to it: by device and inode on
/// Unix, and by canonical path elsewhere.
#[derive(PartialEq, Eq, Hash)]
pub struct Identity(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] PathBuf);

impl Identity {
    /// Returns the identity of the file or folder that has this metadata.
    #[cfg(unix)]
    pub fn of(_path: &Path, file: &fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((file.dev(), file.ino()))
    }

    /// Returns the identity of the file or folder at `path`.
    #[cfg(not(unix))]
    pub fn of(path: &Path, _file: &fs::Metadata) -> Self {
        Self(real_or_same(path))
    }
}

/// Makes a path absolute against the current directory, without resolving symlinks.
pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).map_or_else(|_| path.to_owned(), |path| path.components().collect())
}

/// Returns whether the metadata is that of a regular file which, on Unix, has an execute bit set.
pub fn is_executable(file: &fs::Metadata) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(file) & 0o111 == 0 {
        return false;
    }
    file.is_file()
}

/// Returns whether the file is owned by the user that this process runs as. Outside Linux the owner
/// is not checked, and anything but a folder passes.
pub fn is_owned_by_user(file: &fs::Metadata) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: `geteuid` takes nothing and cannot fail.
    return std::os::unix::fs::MetadataExt::uid(file) == unsafe { libc::geteuid() };
    #[cfg(not(target_os = "linux"))]
    return !file.is_dir();
}

/// Returns whether the user may create files in `folder` or, if it does not exist, may create it.
pub fn is_writable(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    return folder.ancestors().find(|ancestor| ancestor.exists()).is_some_and(|nearest| {
        let Ok(path) = std::ffi::CString::new(nearest.as_os_str().as_encoded_bytes()) else {
            return false;
        };
        // SAFETY: the path ends with a null byte, and outlives the call.
        unsafe { libc::access(path.as_ptr(), libc::W_OK | libc::X_OK) == 0 }
    });
    #[cfg(not(target_os = "linux"))]
    return !folder.is_file();
}

/// Returns whether the file is owned by root. Such a file can be trusted, since root can change any
/// of the user's files anyway.
pub fn is_owned_by_root(file: &fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::uid(file) == 0;
    #[cfg(not(unix))]
    return is_owned_by_user(file);
}
