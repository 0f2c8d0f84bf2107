//! What the default feature `load` adds to `cudascout`.

use std::ffi::c_void;
use std::fmt::Debug;
use std::path::Path;

use cudascout::{Library, Request, Result, Source, Toolkit};

methods!(Request {
    load: unsafe fn(&Self, &str) -> Result<Library>,
});
methods!(Toolkit {
    load: unsafe fn(&Self, &str) -> Result<Library>,
});

traits!(Library: Clone, Debug);
methods!(Library [T: Copy] {
    name: fn(&Self) -> &str,
    path: fn(&Self) -> &Path,
    source: fn(&Self) -> Source,
    dependencies: fn(&Self) -> &[Library],
    handle: fn(&Self) -> *mut c_void,
    symbol: unsafe fn(&Self, &str) -> Result<T>,
});
// Callers name the symbol's type.
const _: unsafe fn(&Library, &str) -> Result<usize> = Library::symbol::<usize>;
