//! Thin wrappers around `dlopen`, `LoadLibraryExW` and their symbol look-ups.

use std::error::Error;
use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::path::Path;

#[cfg(unix)]
use libloading::os::unix::Library;
#[cfg(windows)]
use libloading::os::windows::Library;

/// The handle of a loaded library, which is never closed. It is stored as an integer so that it is
/// `Send` and `Sync`.
#[derive(Clone, Copy, Debug)]
pub struct Handle(usize);

impl Handle {
    pub fn as_ptr(self) -> *mut c_void {
        self.0 as _
    }
}

/// Loads a library with `dlopen`, and makes its symbols global.
///
/// # Safety
///
/// The library's initialisers must be sound to run.
#[cfg(unix)]
pub unsafe fn open(path: &Path, deep_bind: bool) -> Result<Handle, LoaderError> {
    use libloading::os::unix::{RTLD_GLOBAL, RTLD_NOW};
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    const DEEP_BIND: i32 = libc::RTLD_DEEPBIND;
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    const DEEP_BIND: i32 = 0;

    let flags = RTLD_NOW | RTLD_GLOBAL | if deep_bind { DEEP_BIND } else { 0 };
    // SAFETY: the caller vouches for the initialisers, and no finaliser runs before exit.
    let library = unsafe { Library::open(Some(path), flags) }.map_err(LoaderError)?;
    Ok(Handle(library.into_raw() as usize))
}

/// Loads a library with `LoadLibraryExW`, which also searches the library's own folder for its
/// dependencies.
///
/// # Safety
///
/// The library's initialisers must be sound to run.
#[cfg(windows)]
pub unsafe fn open(path: &Path, _deep_bind: bool) -> Result<Handle, LoaderError> {
    use libloading::os::windows::{
        LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR,
    };

    let flags = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    // SAFETY: the caller vouches for the initialisers, and no finaliser runs before exit.
    let library = unsafe { Library::load_with_flags(path, flags) }.map_err(LoaderError)?;
    Ok(Handle(library.into_raw() as usize))
}

/// Adds a library's folder to the DLL search path, so that it can open the DLLs beside it at run
/// time. The flags in [`open`] apply only to that one call.
///
/// This has an effect only if the library, or the process (as Python does), opts in to the default
/// DLL folders.
#[cfg(windows)]
pub fn add_to_dll_search_path(library: &Path) {
    use std::os::windows::ffi::OsStrExt;
    windows_link::link!("kernel32.dll" "system" fn AddDllDirectory(folder: *const u16) -> *mut c_void);

    if let Some(folder) = library.parent() {
        let folder: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
        // SAFETY: the string ends in a null, and is only read during the call.
        unsafe { AddDllDirectory(folder.as_ptr()) };
    }
}

#[cfg(unix)]
pub fn add_to_dll_search_path(_library: &Path) {}

/// Looks up a symbol in a loaded library.
///
/// # Safety
///
/// `T` must be the symbol's true type.
pub unsafe fn symbol<T: Copy>(handle: Handle, name: &str) -> Result<T, LoaderError> {
    // SAFETY: the handle came from `open`, and stays open since it is never dropped.
    let library = ManuallyDrop::new(unsafe { Library::from_raw(handle.0 as _) });
    // SAFETY: the caller vouches for `T`.
    unsafe { library.get::<T>(name) }.map(|symbol| *symbol).map_err(LoaderError)
}

/// An error from the system loader. `Display` prints the loader's own message.
#[derive(Debug)]
pub struct LoaderError(libloading::Error);

impl fmt::Display for LoaderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.source() {
            Some(message) => write!(f, "{message}"),
            None => write!(f, "{}", self.0),
        }
    }
}

impl Error for LoaderError {}
