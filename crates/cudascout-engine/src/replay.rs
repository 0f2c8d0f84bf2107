//! Saves a search's options and variables in a generated `CUDA_HOME`, so that a later search can
//! repeat ("replay") it and select the same toolkit.
//!
//! A *home* is a folder that cudascout generates to look like an ordinary toolkit, and that
//! `cudascout run` points `CUDA_HOME` at. A search never treats a home as an installation. When the
//! environment points at one, the search repeats the request that produced it, with the variables
//! as they were then.
//!
//! A record is a list of `NAME=value` pairs, each ended by a null byte.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Interpreter, Os, Result, System, files, storage, vars};

use crate::settings::Setting;
use crate::sources::{Search, pointer_variables, recorded_variables};

/// The key, in a saved search, that says whether the search was for compiling and so preferred a
/// toolkit with nvcc.
const COMPILES: &str = "--compiles";
/// The key, in a saved search, for the Python interpreter that cudascout ran in. The value is a
/// path list: its prefix, its base prefix, and then its `sys.path`.
const INTERPRETER: &str = "--interpreter";
const LARGEST_RECORD: u64 = 1 << 20;

/// Returns a setting's key in a record: its environment variable, or else its flag.
fn key(setting: Setting) -> &'static str {
    setting.variable().unwrap_or(setting.flag())
}

/// Serialises the settings and environment variables that the search depends on.
pub(crate) fn record(search: &Search) -> Vec<u8> {
    let system = &search.system;
    let value = |name| match name {
        // Keep only the folders that have nvcc or Python, so that shells with different `PATH`s
        // produce the same record.
        "PATH" if system.target().os() == Os::Linux => {
            let programs = ["nvcc", "python3", "python"].map(|name| system.program_name(name));
            let is_relevant =
                |folder: &PathBuf| programs.iter().any(|name| folder.join(name).exists());
            system.join_paths(system.search_path(name).into_iter().filter(is_relevant))
        }
        // Record only that the variable is set, since `nix develop` makes a new folder for each
        // shell.
        "NIX_BUILD_TOP" => system.var(name).map(|_| "1".into()).unwrap_or_default(),
        "PYENV_VERSION" => search.pyenv_version().unwrap_or_default().to_owned(),
        _ => system.var(name).unwrap_or_default().to_owned(),
    };

    let interpreter = system.interpreter().map(|Interpreter { prefix, base, path }| {
        // Keep only package folders. `sys.path` starts with the script's folder, which would give
        // each script a different record.
        let is_relevant = |site: &&PathBuf| {
            files::name_of(site).ends_with("-packages") || site.join("nvidia").exists()
        };
        system.join_paths([prefix, base].into_iter().chain(path.iter().filter(is_relevant)))
    });
    let flags = [
        (INTERPRETER, interpreter.unwrap_or_default()),
        (COMPILES, if search.settings.prefers_compiler { "1".into() } else { OsString::new() }),
    ];
    let options = &search.settings.stated;
    let options = Setting::ALL.map(|setting| (key(setting), options.value(setting, system)));
    let variables = recorded_variables().into_iter().chain(pointer_variables());
    let mut record = Vec::new();
    for (name, value) in
        options.into_iter().chain(flags).chain(variables.map(|name| (name, value(name))))
    {
        if !value.is_empty() {
            record.extend([name.as_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
        }
    }
    record
}

/// If a home (a generated `CUDA_HOME`) is in use, returns the machine with the variables that its
/// record holds, and whether the recorded request was for compiling.
///
/// `pinned` is a home that the request names as its toolkit. It is an error if that home's record
/// cannot be read.
pub(crate) fn replayed_system(
    system: &System,
    pinned: Option<PathBuf>,
    has_python: bool,
) -> Result<Option<(System, bool)>> {
    let (record, is_pinned) = match pinned {
        Some(home) => (home.join(storage::HOME_RECORD), true),
        None => match record_in_environment(system) {
            Some(record) => (record, false),
            None => return Ok(None),
        },
    };
    let bytes = match files::read_start(&record, LARGEST_RECORD) {
        Ok(bytes) => bytes,
        Err(error) if is_pinned => {
            return Err(Error::not_found(format!("cannot read {}: {error}", record.display()))
                .caused_by(error));
        }
        // The home was deleted. The search skips the variables that still point into it.
        Err(_) => return Ok(None),
    };
    let recorded = |name: &str| {
        let mut pairs = bytes.split(|byte| *byte == 0);
        let value = pairs.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(from_bytes).unwrap_or_default()
    };

    let folders = recorded(INTERPRETER);
    let mut folders = system.split_paths(&folders).map(PathBuf::from);
    let interpreter = folders.next().zip(folders.next());
    let interpreter =
        interpreter.map(|(prefix, base)| Interpreter { prefix, base, path: folders.collect() });
    let mut before = system.clone().with_interpreter(interpreter);
    for name in recorded_variables() {
        before = before.with_var(name, recorded(name));
    }
    for name in pointer_variables() {
        let current =
            system.var(name).map(|value| system.parse_user_paths(value)).unwrap_or_default();
        if current.is_empty() || current.iter().any(|path| storage::home_at(path).is_some()) {
            before = before.with_var(name, recorded(name));
        }
    }
    for name in Setting::ALL.into_iter().filter_map(Setting::variable) {
        let is_overridden = match name {
            vars::TOOLKIT => !is_pinned && (system.has_var(name) || has_python),
            _ => system.has_var(name),
        };
        if !is_overridden {
            before = before.with_var(name, recorded(name));
        }
    }
    if let Ok(target) = recorded(key(Setting::Target)).to_string_lossy().parse() {
        before = before.with_default_target(target);
    }
    if system.sysroot().is_none() && !recorded(key(Setting::Sysroot)).is_empty() {
        before = before.with_sysroot(recorded(key(Setting::Sysroot)));
    }
    Ok(Some((before, !recorded(COMPILES).is_empty())))
}

/// Returns the path of the record for the home that the environment variables point at, if any.
fn record_in_environment(system: &System) -> Option<PathBuf> {
    let by_root = || vars::ROOTS.iter().find_map(|name| storage::home_at(&system.path_var(name)?));
    let by_entry = || {
        let lists =
            vars::COMPILERS.into_iter().chain([vars::CUDA_LIBRARY_PATH, "PATH", "LD_LIBRARY_PATH"]);
        let mut entries = lists.flat_map(|name| system.search_path(name));
        entries.find_map(|entry| storage::home_containing(&entry).map(Path::to_owned))
    };
    let exact = system.path_var(vars::REQUEST).filter(|record| record.is_absolute());
    match by_root().or_else(by_entry) {
        Some(home) => exact
            .filter(|record| record.starts_with(&home))
            .or(Some(home.join(storage::HOME_RECORD))),
        None => exact,
    }
}

#[cfg(unix)]
fn from_bytes(bytes: &[u8]) -> OsString {
    <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).to_owned()
}

#[cfg(not(unix))]
fn from_bytes(bytes: &[u8]) -> OsString {
    OsStr::new(String::from_utf8_lossy(bytes).as_ref()).to_owned()
}
