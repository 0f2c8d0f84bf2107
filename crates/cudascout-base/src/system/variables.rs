//! Reads environment variables as text, switches, paths and path lists, and finds programs on
//! `PATH`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::System;
use crate::files;
use crate::platform::Os;

/// Access to the snapshot's environment variables.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl System {
    /// Returns the variable's raw value. An empty value counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.read(name).filter(|value| !value.is_empty())
    }

    /// Returns whether the variable is set, even if its value is empty.
    pub fn has_var(&self, name: &str) -> bool {
        self.read(name).is_some()
    }

    /// Returns the name and value of every environment variable.
    pub fn vars(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.vars.iter()
    }

    /// Returns the names of the variables that start with `prefix`.
    pub fn vars_named(&self, prefix: &str) -> Vec<String> {
        let names = self.vars.keys().filter_map(|name| name.to_str());
        names.filter(|name| name.starts_with(prefix)).map(str::to_owned).collect()
    }

    /// Returns the variable's value without surrounding whitespace and quotes, or `None` if nothing
    /// is left.
    pub fn text_var(&self, name: &str) -> Option<String> {
        let text = unquote(&self.var(name)?.to_string_lossy()).to_owned();
        (!text.is_empty()).then_some(text)
    }

    /// Returns whether a boolean variable is on: set to anything but `0`, `false`, `no` or `off`.
    pub fn is_on(&self, name: &str) -> bool {
        let is_off = |value: &str| {
            ["0", "false", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no))
        };
        self.text_var(name).is_some_and(|value| !is_off(&value))
    }

    /// Returns whether a boolean variable is on, or `None` if it is not set.
    pub fn bool_var(&self, name: &str) -> Option<bool> {
        self.text_var(name).map(|_| self.is_on(name))
    }

    /// Creates a command whose environment is this snapshot's variables, and not those of the
    /// process.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.vars);
        command
    }

    /// Returns the variable's value as a single path, which may be relative.
    pub fn path_var(&self, name: &str) -> Option<PathBuf> {
        self.parse_user_path(self.var(name)?)
    }

    /// Returns the absolute entries of a path list such as `PATH`. Empty and relative entries are
    /// dropped, since they would depend on the current directory.
    pub fn search_path(&self, name: &str) -> Vec<PathBuf> {
        let entries =
            self.entries(name).into_iter().filter_map(|entry| self.parse_user_path(entry));
        entries.filter(|entry| entry.is_absolute()).collect()
    }

    /// Returns the raw entries of a variable that holds a path list.
    pub fn entries(&self, name: &str) -> Vec<&OsStr> {
        let entries = self.var(name).into_iter().flat_map(|list| self.split_paths(list));
        // glibc splits `LD_LIBRARY_PATH` at `;` as well as at `:`.
        let extra_separator = if name == "LD_LIBRARY_PATH" { b';' } else { 0 };
        entries.flat_map(|entry| split(entry, extra_separator)).collect()
    }

    /// Splits a path list, and cleans up each entry with [`Self::parse_user_path`].
    pub fn parse_user_paths(&self, list: &OsStr) -> Vec<PathBuf> {
        self.split_paths(list).filter_map(|entry| self.parse_user_path(entry)).collect()
    }

    /// Splits a path list into its raw entries.
    pub fn split_paths<'a>(&self, list: &'a OsStr) -> impl Iterator<Item = &'a OsStr> + use<'a> {
        split(list, self.path_separator() as u8)
    }

    /// Joins entries into a path list, with the host's separator.
    pub fn join_paths(&self, entries: impl IntoIterator<Item = impl AsRef<OsStr>>) -> OsString {
        let entries: Vec<_> = entries.into_iter().map(|entry| entry.as_ref().to_owned()).collect();
        entries.join(self.path_separator().to_string().as_ref())
    }

    /// Returns the separator of path lists: `;` on Windows, and `:` elsewhere.
    pub fn path_separator(&self) -> char {
        if cfg!(windows) || self.host.os() == Os::Windows { ';' } else { ':' }
    }

    /// Cleans up a path that a user typed: removes quotes, padding and a trailing slash, and
    /// expands a leading `~`. Returns `None` if the path is empty.
    pub fn parse_user_path(&self, typed: &OsStr) -> Option<PathBuf> {
        let path = typed.to_str().map_or(Path::new(typed), |text| Path::new(unquote(text)));
        let path = if let Ok(rest) = path.strip_prefix("~")
            && let Some(home) = self.home()
        {
            home.join(rest)
        } else {
            path.to_owned()
        };
        (!path.as_os_str().is_empty()).then(|| path.components().collect())
    }

    /// Returns the user's home folder, from `HOME` or `USERPROFILE`.
    pub fn home(&self) -> Option<PathBuf> {
        let name = if self.host.os() == Os::Windows { "USERPROFILE" } else { "HOME" };
        self.var(name).map(PathBuf::from).filter(|home| home.is_absolute())
    }

    /// Returns every executable with this name on `PATH`, in order.
    pub fn programs(&self, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let file = self.program_name(name);
        let candidates = self.search_path("PATH").into_iter().map(move |folder| folder.join(&file));
        candidates.filter(|path| fs::metadata(path).is_ok_and(|file| files::is_executable(&file)))
    }

    /// Looks up `program` on `PATH` if it is a bare name. Returns `None` if it is a path with
    /// folders.
    pub fn on_path(&self, program: &Path) -> Option<PathBuf> {
        let is_bare_name = program.components().count() == 1;
        if is_bare_name { self.programs(program.to_str()?).next() } else { None }
    }

    /// Returns a program's file name on the host, which on Windows ends in `.exe`.
    pub fn program_name(&self, name: &str) -> String {
        match self.host.os() {
            Os::Windows if !name.ends_with(".exe") => format!("{name}.exe"),
            _ => name.to_owned(),
        }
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
