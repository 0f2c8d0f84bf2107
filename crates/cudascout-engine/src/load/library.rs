use std::ffi::c_void;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, ErrorKind, Result, Source};

use super::os::{self, Handle};

/// A library that is loaded in this process. It is never unloaded, so its symbols stay valid until
/// the process exits.
#[derive(Clone, Debug)]
pub struct Library {
    name: String,
    path: PathBuf,
    source: Source,
    handle: Handle,
    dependencies: Vec<Library>,
}

impl Library {
    pub(super) fn new(name: String, path: &Path, source: Source, handle: Handle) -> Self {
        Self { name, path: path.to_owned(), source, handle, dependencies: Vec::new() }
    }

    /// Returns the last of `libraries`, with the others as its dependencies.
    pub(super) fn from_load_order(mut libraries: Vec<Self>) -> Self {
        let library = libraries.pop().expect("the library that was asked for is loaded last");
        Self { dependencies: libraries, ..library }
    }

    /// Returns the library's canonical name, such as `cublasLt`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the path of the file that was loaded.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns how the library was found, or [`Source::Loaded`] if it was already in the process.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Returns the CUDA libraries that were loaded as this library's dependencies, in load order.
    pub fn dependencies(&self) -> &[Library] {
        &self.dependencies
    }

    /// Returns the handle from `dlopen` or `LoadLibraryExW`. The caller must not close it.
    pub fn handle(&self) -> *mut c_void {
        self.handle.as_ptr()
    }

    /// Looks up a function or a variable that the library exports.
    ///
    /// # Safety
    ///
    /// `T` must be the symbol's true type: a function pointer, or a pointer to the variable.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        // SAFETY: the caller vouches for `T`.
        unsafe { os::symbol(self.handle, name) }.map_err(|loader_error| {
            Error::new(
                ErrorKind::Load,
                format!("{} has no usable symbol `{name}`: {loader_error}", self.name),
            )
            .caused_by(loader_error)
        })
    }
}
