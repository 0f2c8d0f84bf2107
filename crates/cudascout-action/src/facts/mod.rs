//! Facts: what a cached result depends on besides its key, such as the files that its tools read,
//! and those that they looked for but did not find.

mod digests;
mod roots;
pub mod timestamps;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cudascout_base::{System, files};
use serde::{Deserialize, Serialize};

pub use self::digests::Digests;
pub use self::roots::Roots;
use crate::digest::Digest;
use crate::remote::Remote;

/// A condition that was true when a result was made, and must still be true for the result to be
/// reused. Facts sort with the cheapest to check first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    /// A setting of the build, such as the project's path, had this value. See
    /// [`FactContext::settings`].
    Setting {
        /// The setting's name, which is also the message that the user sees when the value has
        /// changed.
        name: String,
        /// The digest of the setting's value.
        value: Digest,
    },
    /// The result came from the remote cache whose URL has this digest, or was built from a result
    /// that did. It is not reused once a different remote is configured, so changing the URL also
    /// discards the local copies of bad entries.
    FromRemote(Digest),
    /// This path was outside all of the source, include and toolkit folders in
    /// [`FactContext::roots`].
    OutsideRoots(String),
    /// The contents of the file at this path had this digest.
    Contents(String, Digest),
    /// No file or folder existed at this path.
    Absent(String),
    /// A folder existed at this path.
    Folder(String),
    /// The file at this path had this size and modification time, or with `None`, did not exist.
    Time(String, Option<FileTime>),
    /// The two files had the same size and modification time (`true`), or did not (`false`).
    SameTime(String, String, bool),
    /// With its symlinks followed, the first path resolved to the second.
    Resolves(String, String),
    /// Searching the folders of an environment variable, such as `PATH`, found this file or none.
    OnPath {
        /// The name of the environment variable.
        variable: String,
        /// The name of the file that was searched for.
        name: String,
        /// The path that the search found, if any.
        found: Option<String>,
    },
    /// This command printed output with this digest. It is the only kind of fact whose check starts
    /// a subprocess.
    Prints(ProbeCommand, Digest),
}

/// A command that makes a tool describe itself on standard error, such as `gcc -###`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProbeCommand {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Folders to prepend to the command's `PATH`.
    pub first_on_path: Vec<String>,
    /// Environment variables to remove for the command.
    pub unset: Vec<String>,
    /// Output lines that start with any of these prefixes are ignored.
    pub ignored: Vec<String>,
}

/// A file's size and its modification time in whole seconds, as debug information records them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileTime(u64, u64);

impl FileTime {
    /// Returns the size and modification time of the file at `path`, or `None` if it is missing.
    pub fn of(path: &str) -> Option<Self> {
        let file = Path::new(path).metadata().ok()?;
        let modified = file.modified().ok()?.duration_since(std::time::UNIX_EPOCH);
        Some(Self(file.len(), modified.unwrap_or_default().as_secs()))
    }
}

/// What a cached result's conditions ([`Fact`]s) are checked against besides the file system, such
/// as the current build's environment variables.
pub struct FactContext<'a> {
    /// The build's environment variables.
    pub system: &'a System,
    /// The cache of file digests.
    pub digests: &'a Digests,
    /// The relocatable folders, such as the checkout, which may have other paths in a later build.
    pub roots: &'a Roots,
    /// Named values that only some results depend on, such as the colour settings for a compile
    /// that printed warnings. The caller defines them, and adds a [`Fact::Setting`] to each result
    /// that depends on one.
    pub settings: Vec<(&'static str, String)>,
}

impl FactContext<'_> {
    /// Returns a fact that records the current value of the setting `name`.
    pub fn setting_fact(&self, name: &str) -> Fact {
        let value = self.settings.iter().find(|(known, _)| *known == name).map(|(_, value)| value);
        Fact::Setting { name: name.to_owned(), value: Digest::of(format!("{value:?}")) }
    }

    /// Returns the first of `facts` that is no longer true.
    pub fn first_invalid<'f>(&self, facts: &'f [Fact]) -> Option<&'f Fact> {
        facts.iter().find(|fact| !self.is_true(fact))
    }

    /// Runs the command of a [`Fact::Prints`], and returns its standard error without the ignored
    /// lines. Returns `None` if the command fails.
    pub fn run_probe(&self, probe: &ProbeCommand) -> Option<Vec<u8>> {
        let (program, args) = probe.command.split_first()?;
        let first = probe.first_on_path.iter().map(AsRef::as_ref);
        let path = self.system.join_paths(first.chain(self.system.entries("PATH")));
        let mut command: Command = self.system.command(program);
        probe.unset.iter().for_each(|name| _ = command.env_remove(name));
        let output = command.args(args).env("PATH", path).stdin(Stdio::null()).output().ok()?;
        let is_relevant =
            |line: &&[u8]| !probe.ignored.iter().any(|prefix| line.starts_with(prefix.as_bytes()));
        let lines = output.stderr.split_inclusive(|byte| *byte == b'\n').filter(is_relevant);
        output.status.success().then(|| lines.flatten().copied().collect())
    }

    /// Returns whether `fact` is still true.
    pub(crate) fn is_true(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Setting { name, .. } => self.setting_fact(name) == *fact,
            Fact::FromRemote(recorded) => {
                Remote::identity(self.system).is_none_or(|now| now == *recorded)
            }
            Fact::OutsideRoots(path) => self.roots.containing(path).is_none(),
            Fact::Contents(path, digest) => self.digests.of(path.as_ref()).ok() == Some(*digest),
            Fact::Absent(path) => {
                Path::new(path).metadata().is_err_and(|e| files::is_not_found(&e))
            }
            Fact::Folder(path) => Path::new(path).is_dir(),
            Fact::Time(path, time) => FileTime::of(path) == *time,
            Fact::SameTime(one, other, is_same) => {
                (FileTime::of(one) == FileTime::of(other)) == *is_same
            }
            Fact::Resolves(path, real) => {
                files::real(path.as_ref()).is_ok_and(|now| now == Path::new(real))
            }
            Fact::OnPath { variable, name, found } => {
                first_on_path(self.system, variable, name) == found.as_ref().map(PathBuf::from)
            }
            Fact::Prints(probe, answer) => self.run_probe(probe).map(Digest::of) == Some(*answer),
        }
    }
}

/// Returns the first file called `name` in the folders that an environment variable lists. As in a
/// shell, relative folders are searched too, and in `PATH` only an executable file matches.
pub fn first_on_path(system: &System, variable: &str, name: &str) -> Option<PathBuf> {
    let is_usable = |file: std::fs::Metadata| variable != "PATH" || files::is_executable(&file);
    let mut paths = system.entries(variable).into_iter().map(|folder| Path::new(folder).join(name));
    paths.find(|path| path.metadata().is_ok_and(is_usable))
}

impl Fact {
    /// Returns whether the fact is about a file's contents or its absence.
    pub(crate) fn is_about_contents(&self) -> bool {
        matches!(self, Self::Contents(..) | Self::Absent(_))
    }

    /// Returns the fact with `map` applied to its paths, or `None` if `map` rejects any of them.
    pub(crate) fn map_paths(self, map: impl Fn(&str) -> Option<String>) -> Option<Self> {
        Some(match self {
            Self::Contents(path, digest) => Self::Contents(map(&path)?, digest),
            Self::Absent(path) => Self::Absent(map(&path)?),
            Self::Folder(path) => Self::Folder(map(&path)?),
            Self::Time(path, time) => Self::Time(map(&path)?, time),
            Self::SameTime(one, other, is_same) => {
                Self::SameTime(map(&one)?, map(&other)?, is_same)
            }
            Self::Resolves(path, real) => Self::Resolves(map(&path)?, map(&real)?),
            Self::OnPath { variable, name, found: Some(path) } => {
                Self::OnPath { variable, name, found: Some(map(&path)?) }
            }
            Self::Prints(mut probe, answer) => {
                let folders = probe.first_on_path.iter().map(|folder| map(folder));
                probe.first_on_path = folders.collect::<Option<_>>()?;
                Self::Prints(probe, answer)
            }
            Self::Setting { .. }
            | Self::FromRemote(_)
            | Self::OutsideRoots(_)
            | Self::OnPath { found: None, .. } => self,
        })
    }

    /// Writes the reason for a cache miss when this fact is no longer true, such as "a.h changed".
    pub(crate) fn write_broken(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting { name, .. } => f.write_str(name),
            Self::FromRemote(_) => f.write_str("its result came from another remote cache"),
            Self::Contents(path, _) | Self::Folder(path) => write!(f, "{path} changed"),
            Self::OutsideRoots(path) => {
                write!(f, "{path} is now inside a source, include or toolkit folder")
            }
            Self::Absent(path) => write!(f, "{path} is new"),
            Self::Time(path, _) => write!(f, "the size or modification time of {path} changed"),
            Self::SameTime(one, other, true) => {
                write!(f, "{one} and {other} no longer have the same size and modification time")
            }
            Self::SameTime(one, other, false) => {
                write!(f, "{one} and {other} now have the same size and modification time")
            }
            Self::Resolves(path, _) => write!(f, "{path} now resolves to a different file"),
            Self::OnPath { variable, name, .. } => {
                write!(f, "searching {variable} for {name} now gives a different result")
            }
            Self::Prints(ProbeCommand { command, .. }, _) => {
                let program = command.first().map_or("", String::as_str);
                write!(f, "the commands that {program} runs changed")
            }
        }
    }
}
