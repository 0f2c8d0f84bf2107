//! Variables, and the paths and programs that they lead to.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::System;
use crate::files;
use crate::platform::Os;

/// Reading the variables of a [`System`].
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl System {
    /// The variable's value, untouched. An empty one counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.read(name).filter(|value| !value.is_empty())
    }

    /// Whether the variable is set, even to nothing.
    pub fn has_var(&self, name: &str) -> bool {
        self.read(name).is_some()
    }

    /// Every variable.
    pub fn vars(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.vars.iter()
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

    /// Whether a switch is on, or `None` if its variable is not set.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.text_var(name).map(|_| self.is_on(name))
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
        // glibc splits its path at `;` too.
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

    /// A path list of these entries.
    pub fn join_paths(&self, entries: impl IntoIterator<Item = impl AsRef<OsStr>>) -> OsString {
        let entries: Vec<_> = entries.into_iter().map(|entry| entry.as_ref().to_owned()).collect();
        entries.join(self.path_separator().to_string().as_ref())
    }

    /// What separates the entries of a path list.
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
        candidates.filter(|path| fs::metadata(path).is_ok_and(|file| files::is_executable(&file)))
    }

    /// The first program of this name on `PATH`, if `program` is a bare name and not a path.
    pub fn on_path(&self, program: &Path) -> Option<PathBuf> {
        self.programs(program.to_str().filter(|_| program.components().count() == 1)?).next()
    }

    /// A program's file name on the host.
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
