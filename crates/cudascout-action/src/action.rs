use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use cudascout_base::System;

use crate::blob::Blob;
use crate::digest::Digest;
use crate::facts::Fact;
use crate::key::Key;
use crate::remote::protocol::LocalFile;

/// One run of one tool.
///
/// Each action gets a new temporary folder. Its input files are placed there, and the tool writes
/// its output files there.
#[derive(Clone)]
pub struct Action<'a> {
    /// The program to run.
    pub tool: &'a Tool,
    /// The command-line arguments, without the program's name.
    pub args: Vec<Arg>,
    /// The tool's whole environment. Only the variables in [`Tool::variables`] go into the cache
    /// key.
    pub system: &'a System,
    /// The input files to place in the action's folder, by file name.
    pub inputs: BTreeMap<String, Blob>,
    /// The names of the output files to collect from the action's folder.
    pub outputs: Vec<String>,
    /// The tool's working directory. This is the build's directory if the tool has to resolve
    /// relative paths. With `None`, it runs in the action's temporary folder, and so cannot tell
    /// where the build is.
    pub working_folder: Option<&'a str>,
    /// Extra parts for the cache key: anything else that affects the result, such as the source's
    /// path.
    pub extra_key: Key,
}

/// One command-line argument of an [`Action`].
#[derive(Clone, Debug, PartialEq)]
pub enum Arg {
    /// An argument that is passed unchanged.
    Text(String),
    /// An argument that contains the path of the temporary folder that the action runs with, such
    /// as `--file=FOLDER/k.s`.
    InFolder {
        /// The text before the folder's path, such as `--file=`. It is often empty.
        before: String,
        /// The text after the folder's path and its `/`, such as `k.s`.
        after: String,
    },
}

/// A program, identified by the contents of its files rather than by its path.
#[derive(Clone, Debug)]
pub struct Tool {
    /// The name that users know the program by, such as `as`.
    pub name: String,
    /// The path of the executable.
    pub program: PathBuf,
    /// The digests of the files that make up the tool. They do not depend on where it is installed.
    pub identity: Vec<String>,
    /// For a compiler driver such as gcc, the digest of the subcommands that it would run. Those
    /// commands include the driver's flags and its folder.
    pub commands: Option<Digest>,
    /// The names of the environment variables that can change the tool's behaviour.
    pub variables: &'static [&'static str],
    /// The conditions under which searching for the tool again would find the same one, such as the
    /// result of a `PATH` lookup.
    pub facts: Vec<Fact>,
    /// The files and command needed to run the tool on a remote worker, if it can run there.
    pub package: Option<Package>,
}

/// A tool bundled with every file that it needs, so that it behaves the same on a remote worker
/// that has none of them installed.
#[derive(Clone, Debug)]
pub struct Package {
    /// The tool's files. A worker gets them in
    /// [`TOOL_FOLDER`](crate::remote::protocol::TOOL_FOLDER).
    pub files: Vec<LocalFile>,
    /// The program and leading arguments that start the tool from within an action's folder.
    pub command: Vec<String>,
    /// The tool's complete environment on the worker.
    pub variables: Vec<(String, String)>,
}

impl Action<'_> {
    /// Returns the cache key for this action's result.
    pub fn key(&self) -> Key {
        let key = Key::default().with(&self.tool.name, &self.tool.identity);
        let key = self
            .inputs
            .iter()
            .fold(key, |key, (name, blob)| key.with(format!("the input {name}"), [blob.digest()]));
        key.with("the flags", &self.args)
            .with_variables(self.system, self.tool.variables)
            .with("the outputs", &self.outputs)
            .with("the current folder", self.working_folder)
            .extended_with(&self.extra_key)
            .with(format!("what {} runs", self.tool.name), self.tool.commands)
    }
}

impl Arg {
    /// Returns an argument that is the path of the file `name` in the action's folder.
    pub fn file(name: impl Into<String>) -> Self {
        Self::InFolder { before: String::new(), after: name.into() }
    }

    /// Returns the argument's text, or `None` if it contains the action's folder.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::InFolder { .. } => None,
        }
    }

    /// Returns the argument as the tool receives it, with `folder` filled in. `folder` must be
    /// empty or end with a `/`.
    pub(crate) fn with_folder(&self, folder: &str) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::InFolder { before, after } => format!("{before}{folder}{after}"),
        }
    }
}

impl From<&str> for Arg {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// Formats the argument for a cache key, with `$FOLDER` in place of the action's folder. A literal
/// `$` is doubled, so that plain text cannot be mistaken for that placeholder.
impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |text: &str| text.replace('$', "$$");
        match self {
            Self::Text(text) => f.write_str(&escaped(text)),
            Self::InFolder { before, after } => {
                write!(f, "{}$FOLDER/{}", escaped(before), escaped(after))
            }
        }
    }
}
