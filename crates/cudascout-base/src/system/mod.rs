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

/// The machine as a search sees it: variables, platforms, a sysroot, and what is loaded.
///
/// It is a plain value. Build one to ask what another environment would select.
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
    /// The names of the variables that this and its clones were asked for, if that is wanted.
    reads: Option<Arc<Mutex<Vec<String>>>>,
}

/// The Python interpreter that cudascout runs in.
#[derive(Clone)]
pub struct Interpreter {
    /// Its `sys.prefix`.
    pub prefix: PathBuf,
    /// The installation that a virtual environment was made from, or else the prefix.
    pub base: PathBuf,
    /// Its `sys.path`.
    pub path: Vec<PathBuf>,
}

impl System {
    /// A machine of this platform, with no variables set and nothing loaded.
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

    /// A snapshot of this process. A set-uid process gets no variables.
    pub fn current() -> Result<Self> {
        Platform::current().map(Self::of_process)
    }

    /// Sets a variable.
    pub fn with_var(mut self, name: impl AsRef<OsStr>, value: impl Into<OsString>) -> Self {
        self.vars.insert(self.key(name.as_ref()), value.into());
        self
    }

    /// Unsets a variable.
    pub fn without_var(mut self, name: impl AsRef<OsStr>) -> Self {
        self.vars.remove(&self.key(name.as_ref()));
        self
    }

    /// Selects libraries for another platform. Tools still match the host.
    pub fn with_target(self, target: Platform) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Looks for well-known folders and `/etc` below `sysroot`.
    pub fn with_sysroot(self, sysroot: impl AsRef<Path>) -> Self {
        Self { sysroot: Some(files::absolute(sysroot.as_ref())), ..self }
    }

    /// The platform that tools must run on.
    pub fn host(&self) -> Platform {
        self.host
    }

    /// The platform that libraries must be built for.
    pub fn target(&self) -> Platform {
        self.target.unwrap_or(self.host)
    }

    fn read(&self, name: &str) -> Option<&OsStr> {
        if let Some(Ok(mut reads)) = self.reads.as_deref().map(Mutex::lock) {
            reads.push(name.to_owned());
        }
        self.vars.get(&self.key(name.as_ref())).map(OsString::as_os_str)
    }

    fn key(&self, name: &OsStr) -> OsString {
        match self.host.os() {
            Os::Linux => name.to_owned(),
            Os::Windows => name.to_ascii_uppercase(),
        }
    }
}

impl std::fmt::Debug for System {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Variables hold secrets, which do not belong in a log.
        f.debug_struct("System")
            .field("host", &self.host)
            .field("target", &self.target)
            .field("sysroot", &self.sysroot)
            .finish_non_exhaustive()
    }
}

/// What a [`System`] knows of the process that it was taken in.
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl System {
    /// A snapshot of this process, which is taken to run on `host`.
    pub fn of_process(host: Platform) -> Self {
        let system = Self { loaded: process::loaded_modules(), ..Self::new(host) };
        #[expect(clippy::disallowed_methods, reason = "this is the one door to the environment")]
        let vars = (!process::is_privileged()).then(env::vars_os).into_iter().flatten();
        vars.fold(system, |system, (name, value)| system.with_var(name, value))
    }

    /// Whether libraries are selected for another platform than the host.
    pub fn is_cross(&self) -> bool {
        self.target() != self.host
    }

    /// From here on, notes which variables are read. That gives a build script its `rerun-if`s.
    pub fn recording_reads(self) -> Self {
        Self { reads: Some(Arc::default()), ..self }
    }

    /// The variables that were read since [`Self::recording_reads`].
    pub fn reads(&self) -> Vec<String> {
        let reads = self.reads.as_ref().and_then(|reads| Some(reads.lock().ok()?.clone()));
        distinct(reads.unwrap_or_default())
    }

    /// The same machine with only these variables. A `*` stands for any end of a name.
    pub fn keeping<'a>(&self, names: impl Iterator<Item = &'a str>) -> Self {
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

    /// Says which Python interpreter this process is, if any.
    pub fn with_interpreter(self, interpreter: Option<Interpreter>) -> Self {
        Self { interpreter, ..self }
    }

    /// The Python interpreter that this process is.
    pub fn interpreter(&self) -> Option<&Interpreter> {
        self.interpreter.as_ref()
    }

    /// Sets the target, unless one is set.
    pub fn with_default_target(self, target: Platform) -> Self {
        Self { target: self.target.or(Some(target)), ..self }
    }

    /// The shared libraries in the process when the snapshot was taken.
    pub fn loaded(&self) -> &[PathBuf] {
        if self.is_cross() { &[] } else { &self.loaded }
    }
}
