pub mod process;
mod sysroot;
mod variables;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::collections::distinct;
use crate::{Os, Platform, Result, files};

/// The machine as a search sees it: its environment variables, the host and target platforms, an
/// optional sysroot, and the libraries loaded in the process.
///
/// A `System` is a plain value: changing it does not affect the process. Build one to find out what
/// would be selected in another environment.
///
/// ```
/// use cudascout::System;
///
/// let system = System::current()?
///     .with_var("CUDA_HOME", "/opt/cuda-12.8")
///     .with_target("aarch64-unknown-linux-gnu".parse()?);
/// let request = cudascout::Request::new().system(system);
/// # Ok::<(), cudascout::Error>(())
/// ```
#[derive(Clone)]
pub struct System {
    vars: BTreeMap<OsString, OsString>,
    host: Platform,
    target: Option<Platform>,
    sysroot: Option<PathBuf>,
    loaded: Vec<PathBuf>,
    interpreter: Option<Interpreter>,
    /// The names of the variables that were read through this value or its clones. It is `None`
    /// unless [`Self::recording_reads`] was called.
    reads: Option<Arc<Mutex<Vec<String>>>>,
}

/// The Python interpreter that has loaded cudascout as an extension module.
#[derive(Clone)]
pub struct Interpreter {
    /// The interpreter's `sys.prefix`.
    pub prefix: PathBuf,
    /// The Python installation that the virtual environment was made from. Outside a virtual
    /// environment it equals `prefix`.
    pub base: PathBuf,
    /// The interpreter's `sys.path`.
    pub path: Vec<PathBuf>,
}

impl System {
    /// Creates a machine of this platform, with no environment variables and no loaded libraries.
    pub fn new(host: Platform) -> Self {
        Self {
            vars: BTreeMap::new(),
            host,
            target: None,
            sysroot: None,
            loaded: Vec::new(),
            interpreter: None,
            reads: None,
        }
    }

    /// Takes a snapshot of the current process. A set-uid process gets no environment variables,
    /// since it cannot trust them.
    pub fn current() -> Result<Self> {
        Platform::current().map(Self::of_process)
    }

    /// Sets an environment variable in this snapshot. The process's own environment is not changed.
    pub fn with_var(mut self, name: impl AsRef<OsStr>, value: impl Into<OsString>) -> Self {
        self.vars.insert(self.key(name.as_ref()), value.into());
        self
    }

    /// Removes an environment variable from this snapshot.
    pub fn without_var(mut self, name: impl AsRef<OsStr>) -> Self {
        self.vars.remove(&self.key(name.as_ref()));
        self
    }

    /// Sets the platform to select libraries for, as in a cross build. Tools must still run on the
    /// host.
    pub fn with_target(self, target: Platform) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Makes searches look for well-known folders and `/etc` below `sysroot` instead of `/`.
    pub fn with_sysroot(self, sysroot: impl AsRef<Path>) -> Self {
        Self { sysroot: Some(files::absolute(sysroot.as_ref())), ..self }
    }

    /// Returns the platform that tools must run on.
    pub fn host(&self) -> Platform {
        self.host
    }

    /// Returns the platform that libraries must be built for.
    pub fn target(&self) -> Platform {
        self.target.unwrap_or(self.host)
    }

    fn read(&self, name: &str) -> Option<&OsStr> {
        if let Some(Ok(mut reads)) = self.reads.as_deref().map(Mutex::lock) {
            reads.push(name.to_owned());
        }
        self.vars.get(&self.key(name.as_ref())).map(OsString::as_os_str)
    }

    /// Normalises a variable's name. On Windows, names are case-insensitive.
    fn key(&self, name: &OsStr) -> OsString {
        match self.host.os() {
            Os::Linux => name.to_owned(),
            Os::Windows => name.to_ascii_uppercase(),
        }
    }
}

impl std::fmt::Debug for System {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Environment variables are left out, since they may hold secrets that must not reach a
        // log.
        f.debug_struct("System")
            .field("host", &self.host)
            .field("target", &self.target)
            .field("sysroot", &self.sysroot)
            .finish_non_exhaustive()
    }
}

/// Access to the process state in a snapshot, and tracking of which variables are read.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl System {
    /// Takes a snapshot of the current process, with `host` as its platform.
    pub fn of_process(host: Platform) -> Self {
        let system = Self { loaded: process::loaded_modules(), ..Self::new(host) };
        #[expect(clippy::disallowed_methods, reason = "this is the one door to the environment")]
        let vars = (!process::is_privileged()).then(env::vars_os).into_iter().flatten();
        vars.fold(system, |system, (name, value)| system.with_var(name, value))
    }

    /// Returns whether the target platform differs from the host.
    pub fn is_cross(&self) -> bool {
        self.target() != self.host
    }

    /// Starts recording which environment variables are read, so that a build script can print
    /// `rerun-if-env-changed` for each.
    pub fn recording_reads(self) -> Self {
        Self { reads: Some(Arc::default()), ..self }
    }

    /// Returns the names of the variables that were read since [`Self::recording_reads`] was
    /// called.
    pub fn reads(&self) -> Vec<String> {
        let reads = self.reads.as_ref().and_then(|reads| Some(reads.lock().ok()?.clone()));
        distinct(reads.unwrap_or_default())
    }

    /// Returns a copy that has only the environment variables in `names`. A name that ends in `*`
    /// matches every variable with that prefix.
    pub fn with_only_vars<'a>(&self, names: impl Iterator<Item = &'a str>) -> Self {
        let names: Vec<_> =
            names.map(|name| self.key(name.as_ref()).into_encoded_bytes()).collect();
        let mut kept = self.clone();
        kept.vars.retain(|known, _| {
            let known = known.as_encoded_bytes();
            names.iter().any(|name| {
                name.strip_suffix(b"*").map_or(known == name, |start| known.starts_with(start))
            })
        });
        kept
    }

    /// Sets the Python interpreter that cudascout is running in, if any.
    pub fn with_interpreter(self, interpreter: Option<Interpreter>) -> Self {
        Self { interpreter, ..self }
    }

    /// Returns the Python interpreter that cudascout is running in, if any.
    pub fn interpreter(&self) -> Option<&Interpreter> {
        self.interpreter.as_ref()
    }

    /// Sets the target platform, unless one is already set.
    pub fn with_default_target(self, target: Platform) -> Self {
        Self { target: self.target.or(Some(target)), ..self }
    }

    /// Returns the shared libraries that the process had loaded when the snapshot was taken. For a
    /// cross build the list is empty.
    pub fn loaded(&self) -> &[PathBuf] {
        if self.is_cross() { &[] } else { &self.loaded }
    }
}
