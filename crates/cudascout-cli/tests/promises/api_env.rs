//! The API of `cudascout-env`.

use std::ffi::OsStr;
use std::fmt::{Debug, Display};
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

use cudascout::{Error, Result, Toolkit};
use cudascout_env::{Environment, Home, Shell};

traits!(Home: Clone, Debug);
methods!(Home {
    new: fn(&Toolkit) -> Result<Self>,
    path: fn(&Self) -> &Path,
    toolkit: fn(&Self) -> &Toolkit,
});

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
