use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs, io};

use crate::collections::distinct;
use crate::{Os, Platform, Result, files, process};

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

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

/// The Python interpreter that cudascout runs in. It is not public API.
#[doc(hidden)]
#[derive(Clone)]
pub struct Interpreter {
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

    #[doc(hidden)]
    pub fn of_process(host: Platform) -> Self {
        let system = Self { loaded: process::loaded_modules(), ..Self::new(host) };
        #[expect(clippy::disallowed_methods, reason = "this is the one door to the environment")]
        let vars = (!process::is_privileged()).then(env::vars_os).into_iter().flatten();
        vars.fold(system, |system, (name, value)| system.with_var(name, value))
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

    /// Whether libraries are selected for another platform than the host.
    #[doc(hidden)]
    pub fn is_cross(&self) -> bool {
        self.target() != self.host
    }

    /// The platform that tools must run on.
    pub fn host(&self) -> Platform {
        self.host
    }

    /// The platform that libraries must be built for.
    pub fn target(&self) -> Platform {
        self.target.unwrap_or(self.host)
    }

    fn key(&self, name: &OsStr) -> OsString {
        match self.host.os() {
            Os::Linux => name.to_owned(),
            Os::Windows => name.to_ascii_uppercase(),
        }
    }
}

/// Reading the machine. These serve the other cudascout crates, and are not public API.
#[doc(hidden)]
impl System {
    /// The variable's value, untouched. An empty one counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.read(name).filter(|value| !value.is_empty())
    }

    fn read(&self, name: &str) -> Option<&OsStr> {
        if let Some(Ok(mut reads)) = self.reads.as_deref().map(Mutex::lock) {
            reads.push(name.to_owned());
        }
        self.vars.get(&self.key(name.as_ref())).map(OsString::as_os_str)
    }

    /// From here on, notes which variables are read. That gives a build script its `rerun-if`s.
    pub fn recording_reads(self) -> Self {
        Self { reads: Some(Arc::default()), ..self }
    }

    pub fn reads(&self) -> Vec<String> {
        let reads = self.reads.as_ref().and_then(|reads| Some(reads.lock().ok()?.clone()));
        distinct(reads.unwrap_or_default())
    }

    /// Whether the variable is set, even to nothing.
    pub fn has_var(&self, name: &str) -> bool {
        self.read(name).is_some()
    }

    /// Every variable.
    pub fn vars(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.vars.iter()
    }

    pub fn with_interpreter(self, interpreter: Option<Interpreter>) -> Self {
        Self { interpreter, ..self }
    }

    pub(crate) fn interpreter(&self) -> Option<&Interpreter> {
        self.interpreter.as_ref()
    }

    pub(crate) fn with_default_target(self, target: Platform) -> Self {
        Self { target: self.target.or(Some(target)), ..self }
    }

    /// The names of the variables that start with `prefix`.
    pub fn vars_named(&self, prefix: &str) -> Vec<String> {
        let names = self.vars.keys().filter_map(|name| name.to_str());
        names.filter(|name| name.starts_with(prefix)).map(str::to_owned).collect()
    }

    /// The variable's value, less the blanks and quotes around it.
    pub fn text_var(&self, name: &str) -> Option<String> {
        let text = unquote(&self.var(name)?.to_string_lossy()).to_owned();
        (!text.is_empty()).then_some(text)
    }

    /// Whether a switch is set, to anything but a word for "no".
    pub fn is_on(&self, name: &str) -> bool {
        let is_off = |value: &str| {
            ["0", "false", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no))
        };
        self.text_var(name).is_some_and(|value| !is_off(&value))
    }

    /// A command that gets these variables, and not the process's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.vars);
        command
    }

    /// The variable as one path, which may be relative.
    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        self.typed_path(self.var(name)?)
    }

    /// The absolute entries of a path list. The others would name the current directory.
    pub fn search_path(&self, name: &str) -> Vec<PathBuf> {
        let entries = self.entries(name).into_iter().filter_map(|entry| self.typed_path(entry));
        entries.filter(|entry| entry.is_absolute()).collect()
    }

    /// The entries of a variable that is a path list, untouched.
    pub fn entries(&self, name: &str) -> Vec<&OsStr> {
        let entries = self.var(name).into_iter().flat_map(|list| self.split_paths(list));
        // glibc parts its path at `;` too.
        let also = if name == "LD_LIBRARY_PATH" { b';' } else { 0 };
        entries.flat_map(|entry| split(entry, also)).collect()
    }

    /// The entries of a path list, as people type one.
    pub fn typed_paths(&self, list: &OsStr) -> Vec<PathBuf> {
        self.split_paths(list).filter_map(|entry| self.typed_path(entry)).collect()
    }

    /// The entries of a path list, untouched.
    pub fn split_paths<'a>(&self, list: &'a OsStr) -> impl Iterator<Item = &'a OsStr> + use<'a> {
        split(list, self.path_separator() as u8)
    }

    pub fn join_paths(&self, entries: impl IntoIterator<Item = impl AsRef<OsStr>>) -> OsString {
        let entries: Vec<_> = entries.into_iter().map(|entry| entry.as_ref().to_owned()).collect();
        entries.join(self.path_separator().to_string().as_ref())
    }

    pub fn path_separator(&self) -> char {
        if cfg!(windows) || self.host.os() == Os::Windows { ';' } else { ':' }
    }

    /// A path as people type it: quoted, padded, with a trailing slash, or starting with `~`.
    pub fn typed_path(&self, typed: &OsStr) -> Option<PathBuf> {
        let path = typed.to_str().map_or(Path::new(typed), |text| Path::new(unquote(text)));
        let path = match (path.strip_prefix("~"), path.starts_with("~").then(|| self.home())) {
            (Ok(rest), Some(Some(home))) => home.join(rest),
            _ => path.to_owned(),
        };
        (!path.as_os_str().is_empty()).then(|| path.components().collect())
    }

    /// The user's home folder.
    pub fn home(&self) -> Option<PathBuf> {
        let name = if self.host.os() == Os::Windows { "USERPROFILE" } else { "HOME" };
        self.var(name).map(PathBuf::from).filter(|home| home.is_absolute())
    }

    /// The programs of this name on `PATH`, in order.
    pub fn programs(&self, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let file = self.program_name(name);
        let candidates = self.search_path("PATH").into_iter().map(move |folder| folder.join(&file));
        candidates.filter(|path| fs::metadata(path).is_ok_and(|file| is_executable(&file)))
    }

    pub fn program_name(&self, name: &str) -> String {
        match self.host.os() {
            Os::Windows if !name.ends_with(".exe") => format!("{name}.exe"),
            _ => name.to_owned(),
        }
    }

    pub fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// A well-known absolute path, moved below the sysroot if there is one.
    pub fn rooted(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match &self.sysroot {
            Some(sysroot) if !path.starts_with(sysroot) => {
                let is_name = |part: &Component| matches!(part, Component::Normal(_));
                sysroot.components().chain(path.components().skip_while(|c| !is_name(c))).collect()
            }
            _ => path.to_owned(),
        }
    }

    /// The path with its links followed. Below the sysroot, absolute links stay below it.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        match &self.sysroot {
            Some(sysroot) if path.starts_with(sysroot) => {
                files::real(&self.follow_rooted_links(sysroot, path))
            }
            _ => files::real(path),
        }
    }

    /// The path as it is, unless only [`Self::real_path`] can follow its links.
    pub(crate) fn reachable(&self, path: PathBuf) -> PathBuf {
        match self.sysroot.as_ref().map(|_| self.real_path(&path)) {
            Some(Ok(real)) if files::real(&path).ok().as_ref() != Some(&real) => real,
            _ => path,
        }
    }

    fn follow_rooted_links(&self, sysroot: &Path, path: &Path) -> PathBuf {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let inside =
                path.ancestors().take_while(|at| at.starts_with(sysroot) && *at != sysroot);
            let Some((link, target)) =
                inside.filter_map(|at| Some((at, fs::read_link(at).ok()?))).last()
            else {
                break;
            };
            let mut followed = match target.has_root() {
                // A link that leads to nothing in the sysroot may well mean the host's file.
                true if self.rooted(&target).symlink_metadata().is_err() && target.exists() => {
                    target
                }
                true => self.rooted(target),
                false => link.with_file_name(target),
            };
            followed.extend(path.strip_prefix(link).into_iter().flatten());
            path = followed;
        }
        path
    }

    /// The shared libraries in the process when the snapshot was taken.
    pub(crate) fn loaded(&self) -> &[PathBuf] {
        if self.is_cross() { &[] } else { &self.loaded }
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

fn split(list: &OsStr, separator: u8) -> impl Iterator<Item = &OsStr> {
    assert!(separator.is_ascii());
    list.as_encoded_bytes().split(move |byte| *byte == separator).map(|entry| {
        // SAFETY: the bytes come from an `OsStr`, and were split at an ASCII character.
        unsafe { OsStr::from_encoded_bytes_unchecked(entry) }
    })
}

fn unquote(text: &str) -> &str {
    text.trim().trim_matches(['"', '\'']).trim()
}

pub(crate) fn is_executable(file: &fs::Metadata) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(file) & 0o111 == 0 {
        return false;
    }
    file.is_file()
}
