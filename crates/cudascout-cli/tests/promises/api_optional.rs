//! What the default features add: `load` to `cudascout`, and `environment` to `cudascout-env`.

use std::ffi::{OsStr, c_void};
use std::fmt::{Debug, Display};
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use cudascout::{Error, Library, Request, Result, Source, Toolkit};
use cudascout_env::{Environment, Home, Shell};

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

traits!(Environment: Clone, Debug);
methods!(Environment [N: AsRef<OsStr>] {
    new: fn(&Toolkit) -> Result<Self>,
    with_driver_stub: fn(Self) -> Result<Self>,
    home: fn(&Self) -> &Home,
    notes: fn(&Self) -> &[String],
    warnings: fn(&Self) -> &[String],
    apply: for<'a> fn(&Self, &'a mut Command) -> &'a mut Command,
    command: fn(&Self, N) -> Command,
    script: fn(&Self, Shell) -> Result<Vec<u8>>,
});
iterator!(Environment::vars: fn(&'a Environment) -> (&'a str, Option<&'a OsStr>));

traits!(Shell: Clone, Copy, Debug, PartialEq, Eq, FromStr<Err = Error>, Display);
variants!(Shell: Bash, Zsh, Fish, PowerShell, Cmd, GitHub);
