use std::ffi::c_void;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, ErrorKind, Result, Source};

use super::os::{self, Handle};

/// A library in this process. It is never unloaded, so its symbols stay valid for good.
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

    /// The last of `libraries`, with the rest as its dependencies.
    pub(super) fn from_load_order(mut libraries: Vec<Self>) -> Self {
        let library = libraries.pop().expect("the library that was asked for is loaded last");
        Self { dependencies: libraries, ..library }
    }

    /// Its name, as the catalog spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file that was loaded.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The source that led to it, or [`Source::Loaded`] if it was in the process already.
    pub fn source(&self) -> Source {
        self.source
    }

    /// The CUDA libraries that were loaded before it and for it, in order.
    pub fn dependencies(&self) -> &[Library] {
        &self.dependencies
    }

    /// What `dlopen` or `LoadLibraryExW` returned. It must not be closed.
    pub fn handle(&self) -> *mut c_void {
        self.handle.as_ptr()
    }

    /// A function or a variable of the library.
    ///
    /// # Safety
    ///
    /// `T` must be the symbol's true type: a function pointer, or a pointer to the variable.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        // SAFETY: the caller vouches for `T`.
        unsafe { os::symbol(self.handle, name) }.map_err(|refusal| {
            Error::new(
                ErrorKind::Load,
                format!("{} has no usable symbol `{name}`: {refusal}", self.name),
            )
            .caused_by(refusal)
        })
    }
}
