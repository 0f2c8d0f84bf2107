//! Small reads that every source needs.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Version;
use crate::collections::distinct;

/// How many folders deep a walk goes.
pub const DEEPEST: usize = 64;

/// The most that is read of a file of settings or records. A real one takes a few MiB at most.
pub const LARGEST_TEXT: u64 = 64 << 20;
/// The most that is read of any other file.
pub const LARGEST_FILE: u64 = 1 << 30;

/// Opens a regular file. Opening a FIFO in its place would block for ever.
pub fn open(path: &Path) -> io::Result<File> {
    open_with_size(path).map(|(file, _)| file)
}

/// Opens a regular file, and gives its size too.
pub fn open_with_size(path: &Path) -> io::Result<(File, u64)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok((File::open(path)?, metadata.len()))
}

/// A whole file, such as a source or a compiled kernel.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_whole(path, LARGEST_FILE)
}

/// A file that is larger than `limit` is not read at all.
pub fn read_whole(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open_with_size(path)?;
    refuse_above(size, limit).and_then(|()| read_up_to(file, size, limit))
}

/// At most the first `limit` bytes of a file.
pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, size) = open_with_size(path)?;
    read_up_to(file, size, limit)
}

fn read_up_to(file: File, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A whole file of settings or records. One that is too large is not read at all.
pub fn read_text(path: &Path) -> Option<String> {
    try_read_text(path).ok()
}

/// The same, or why it was not read.
pub fn try_read_text(path: &Path) -> io::Result<String> {
    read_whole(path, LARGEST_TEXT).map(|bytes| as_text(&bytes))
}

/// Fails if a file is larger than a limit.
pub fn check_size(path: &Path, limit: u64) -> io::Result<()> {
    fs::metadata(path).map_or(Ok(()), |file| refuse_above(file.len(), limit))
}

fn refuse_above(size: u64, limit: u64) -> io::Result<()> {
    if size <= limit {
        return Ok(());
    }
    let (count, unit) = if limit < 1 << 30 { (limit >> 20, "MiB") } else { (limit >> 30, "GiB") };
    Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {count} {unit}")))
}

/// The text in at most the first `limit` bytes of a file, for telling what sort of file it is.
pub fn read_text_start(path: &Path, limit: u64) -> Option<String> {
    read_start(path, limit).ok().map(|bytes| as_text(&bytes))
}

fn as_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned()
}

/// The names in a folder that `wanted` accepts, sorted. A folder that is not there has none.
pub fn names(folder: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absence(&error) => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.flatten().map(|entry| entry.file_name()).flat_map(OsString::into_string);
    Ok(distinct(names.filter(|name| wanted(name))))
}

/// The entries of a folder that are named `prefix` and then a version, newest first.
pub fn versioned(folder: &Path, prefix: &str) -> Vec<(PathBuf, Version)> {
    let version = |name: &str| {
        let rest = name.strip_prefix(prefix)?;
        Version::within(rest).filter(|_| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let names = names(folder, |name| version(name).is_some()).unwrap_or_default();
    let mut found: Vec<_> =
        names.iter().filter_map(|name| Some((folder.join(name), version(name)?))).collect();
    found.sort_by_key(|(_, version)| Reverse(*version));
    found
}

/// Whether the error only says that nothing is there.
pub fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The last part of a path, or nothing if that is not text.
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

/// The path with its links followed, or as it is if they cannot be.
pub fn real_or_same(path: &Path) -> PathBuf {
    real(path).unwrap_or_else(|_| path.to_owned())
}

/// The path with its links followed. On Windows it is in the usual form, which tools can take.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    #[cfg(windows)]
    return dunce::canonicalize(path);
    #[cfg(not(windows))]
    fs::canonicalize(path)
}

/// What is the same for every name of one file or folder.
#[derive(PartialEq, Eq, Hash)]
pub struct Identity(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] PathBuf);

impl Identity {
    /// The identity of what is at a path, whose metadata is at hand.
    #[cfg(unix)]
    pub fn of(_path: &Path, file: &fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((file.dev(), file.ino()))
    }

    /// The identity of what is at a path.
    #[cfg(not(unix))]
    pub fn of(path: &Path, _file: &fs::Metadata) -> Self {
        Self(real_or_same(path))
    }
}

/// A path that the caller named, made absolute against the current directory.
pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).map_or_else(|_| path.to_owned(), |path| path.components().collect())
}

/// Whether it is a regular file that someone may run.
pub fn is_executable(file: &fs::Metadata) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(file) & 0o111 == 0 {
        return false;
    }
    file.is_file()
}

/// Whether a file belongs to the user that this process runs as. Only Linux tells.
pub fn is_users_own(file: &fs::Metadata) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: `geteuid` takes nothing and cannot fail.
    return std::os::unix::fs::MetadataExt::uid(file) == unsafe { libc::geteuid() };
    #[cfg(not(target_os = "linux"))]
    return !file.is_dir();
}

/// Whether the user may make files in a folder, or may make the folder.
pub fn is_writable(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    return folder.ancestors().find(|at| at.exists()).is_some_and(|nearest| {
        let Ok(path) = std::ffi::CString::new(nearest.as_os_str().as_encoded_bytes()) else {
            return false;
        };
        // SAFETY: the path ends with a null byte, and outlives the call.
        unsafe { libc::access(path.as_ptr(), libc::W_OK | libc::X_OK) == 0 }
    });
    #[cfg(not(target_os = "linux"))]
    return !folder.is_file();
}

/// Whether an entry belongs to root, who can change any of the user's files anyway.
pub fn is_roots(file: &fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::uid(file) == 0;
    #[cfg(not(unix))]
    return is_users_own(file);
}
