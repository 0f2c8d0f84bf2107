//! What a result depends on besides its key: the files that its tools read, and those that they
//! looked for in vain.

mod digests;
mod roots;
pub mod settled;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cudascout_base::{System, files};
use serde::{Deserialize, Serialize};

pub use self::digests::Digests;
pub use self::roots::Roots;
use crate::digest::Digest;
use crate::remote::Remote;

/// Something that was so when a result was made. Facts sort with the cheapest to check first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fact {
    /// One of the [`Context::settings`] had this value.
    Setting {
        /// What to tell a user when the value has changed. It also names the setting.
        name: String,
        /// The digest of its value.
        value: Digest,
    },
    /// The result came from the remote cache of this identity, or was made from one that did. It serves while
    /// no other remote is named, so a new URL leaves the local copies of bad entries behind too.
    FromRemote(Digest),
    /// This path was in none of the [`Context::roots`].
    OutsideRoots(String),
    /// The file at this path had these contents.
    Contents(String, Digest),
    /// Nothing was at this path.
    Absent(String),
    /// A folder was at this path.
    Folder(String),
    /// The file at this path had this size and time, or there was none.
    Time(String, Option<FileTime>),
    /// The files at these paths had the same size and time, or not.
    SameTime(String, String, bool),
    /// With its links followed, the first path was the second.
    Resolves(String, String),
    /// A search of the folders in a variable, such as `PATH`, found this file or none.
    OnPath {
        /// The variable's name.
        variable: String,
        /// The file's name.
        name: String,
        /// Where it was.
        found: Option<String>,
    },
    /// A command printed this. It is the one kind of fact whose check starts a program.
    Prints(Question, Digest),
}

/// A command that makes a tool describe itself on standard error.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Question {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Folders to put first in its `PATH`.
    pub first_on_path: Vec<String>,
    /// Variables that it does not get.
    pub unset: Vec<String>,
    /// The starts of the lines of its answer that do not count.
    pub ignored: Vec<String>,
}

/// A file's size, and the second of its last modification, as debug information records them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileTime(u64, u64);

impl FileTime {
    /// That of the file at `path`, if there is one.
    pub fn of(path: &str) -> Option<Self> {
        let file = Path::new(path).metadata().ok()?;
        let modified = file.modified().ok()?.duration_since(std::time::UNIX_EPOCH);
        Some(Self(file.len(), modified.unwrap_or_default().as_secs()))
    }
}

/// What facts are checked against, besides the disk.
pub struct Context<'a> {
    /// The variables of the build.
    pub system: &'a System,
    /// The digests of files.
    pub digests: &'a Digests,
    /// The folders that may be elsewhere in a later build.
    pub roots: &'a Roots,
    /// Values that only some results depend on, by name. A planner defines them.
    pub settings: Vec<(&'static str, String)>,
}

impl Context<'_> {
    /// The fact that a setting is as it is now.
    pub fn setting(&self, name: &str) -> Fact {
        let value = self.settings.iter().find(|(own, _)| *own == name).map(|(_, value)| value);
        Fact::Setting { name: name.to_owned(), value: Digest::of(format!("{value:?}")) }
    }

    /// The first of the facts that no longer holds.
    pub fn first_broken<'f>(&self, facts: &'f [Fact]) -> Option<&'f Fact> {
        facts.iter().find(|fact| !self.holds(fact))
    }

    /// Starts the command of a [`Fact::Prints`], and gives what counts of its standard error if it succeeds.
    pub fn ask(&self, question: &Question) -> Option<Vec<u8>> {
        let (program, args) = question.command.split_first()?;
        let first = question.first_on_path.iter().map(AsRef::as_ref);
        let path = self.system.join_paths(first.chain(self.system.entries("PATH")));
        let mut command: Command = self.system.command(program);
        question.unset.iter().for_each(|name| _ = command.env_remove(name));
        let output = command.args(args).env("PATH", path).stdin(Stdio::null()).output().ok()?;
        let counts =
            |line: &&[u8]| !question.ignored.iter().any(|start| line.starts_with(start.as_bytes()));
        let lines = output.stderr.split_inclusive(|byte| *byte == b'\n').filter(counts);
        output.status.success().then(|| lines.flatten().copied().collect())
    }

    pub(crate) fn holds(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Setting { name, .. } => self.setting(name) == *fact,
            Fact::FromRemote(then) => Remote::identity(self.system).is_none_or(|now| now == *then),
            Fact::OutsideRoots(path) => self.roots.containing(path).is_none(),
            Fact::Contents(path, digest) => self.digests.of(path.as_ref()).ok() == Some(*digest),
            Fact::Absent(path) => Path::new(path).metadata().is_err_and(|e| files::is_absence(&e)),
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
            Fact::Prints(question, answer) => self.ask(question).map(Digest::of) == Some(*answer),
        }
    }
}

/// The first file of this name in the folders of a variable. As for a shell, a relative folder counts
/// too, and in `PATH` only a file that can be run.
pub fn first_on_path(system: &System, variable: &str, name: &str) -> Option<PathBuf> {
    let is_it = |file: std::fs::Metadata| variable != "PATH" || files::is_executable(&file);
    let mut paths = system.entries(variable).into_iter().map(|folder| Path::new(folder).join(name));
    paths.find(|path| path.metadata().is_ok_and(is_it))
}

impl Fact {
    /// Whether it is about what a file holds, or whether there is one.
    pub(crate) fn is_of_contents(&self) -> bool {
        matches!(self, Self::Contents(..) | Self::Absent(_))
    }

    /// The same fact, with its paths replaced. `None` if one of them has no replacement.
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
            Self::Prints(mut question, answer) => {
                let folders = question.first_on_path.iter().map(|folder| map(folder));
                question.first_on_path = folders.collect::<Option<_>>()?;
                Self::Prints(question, answer)
            }
            Self::Setting { .. }
            | Self::FromRemote(_)
            | Self::OutsideRoots(_)
            | Self::OnPath { found: None, .. } => self,
        })
    }

    /// Says that it no longer holds.
    pub(crate) fn write_broken(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting { name, .. } => f.write_str(name),
            Self::FromRemote(_) => f.write_str("its result came from another remote cache"),
            Self::Contents(path, _) | Self::Folder(path) => write!(f, "{path} changed"),
            Self::OutsideRoots(path) => write!(f, "{path} is now in a folder that the call names"),
            Self::Absent(path) => write!(f, "{path} is new"),
            Self::Time(path, _) => write!(f, "the size or time of {path} changed"),
            Self::SameTime(one, other, true) => {
                write!(f, "{one} and {other} no longer have the same time")
            }
            Self::SameTime(one, other, false) => {
                write!(f, "{one} and {other} now have the same time")
            }
            Self::Resolves(path, _) => write!(f, "{path} leads to another file"),
            Self::OnPath { variable, name, .. } => write!(f, "{variable} leads to another {name}"),
            Self::Prints(Question { command, .. }, _) => {
                write!(f, "what {} runs changed", command.first().map_or("", String::as_str))
            }
        }
    }
}
