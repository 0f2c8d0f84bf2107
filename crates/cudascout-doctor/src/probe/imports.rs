//! Importing Python modules in a child process.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cudascout_base::System;
use serde::Deserialize;

use super::ProbeFailure;
use super::child::{ANSWER_PREFIX, answer_in, run_with_limit};

/// How long an import may take. A large package's first import compiles thousands of files.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// An environment variable that marks the child process. It prevents endless recursion if a package
/// calls `cudascout.doctor()` while it is imported.
const IS_CHILD: &str = "_CUDASCOUT_IMPORT_PROBE";

/// The result of an import, as the child process reports it.
#[derive(Deserialize)]
pub struct ImportReport {
    /// The exception that ended the import, followed by its causes. Empty if the import worked.
    pub errors: Vec<PythonError>,
    /// The real path of each file that the process had mapped when the import ended.
    pub loaded: Vec<PathBuf>,
    /// The child's output before its answer.
    #[serde(skip)]
    pub printed: String,
}

impl ImportReport {
    /// Returns the loader's error from the earliest exception that has one.
    pub fn loader_error(&self) -> Option<LoaderError<'_>> {
        self.errors.iter().rev().find_map(|error| LoaderError::parse(&error.message))
    }
}

/// Why glibc's loader did not load a library.
#[derive(Clone, Copy)]
pub enum LoaderError<'a> {
    /// The loader did not find the library of this name.
    NotFound(&'a str),
    /// No loaded library defines `symbol`, which `file` needs.
    UndefinedSymbol { file: &'a str, symbol: &'a str },
}

impl<'a> LoaderError<'a> {
    /// Finds one of glibc's loader errors in an exception's message or in a process's output.
    pub fn parse(text: &'a str) -> Option<Self> {
        let file_name_at_end = |text: &'a str| text.rsplit([' ', '\n', '\'', '(', '/']).next();
        if let Some((before, after)) = text.split_once(": undefined symbol: ") {
            let symbol = after.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
            return Some(Self::UndefinedSymbol { file: file_name_at_end(before)?, symbol });
        }
        file_name_at_end(text.split_once(": cannot open shared object file")?.0).map(Self::NotFound)
    }
}

/// A Python exception.
#[derive(Deserialize)]
pub struct PythonError {
    /// The exception's class, such as `ImportError`.
    pub kind: String,
    pub message: String,
    /// The module that was not found, or an empty string.
    pub module: String,
}

/// Imports modules with a Python interpreter that the user trusts.
pub struct Importer<'a> {
    system: &'a System,
    interpreter: &'a Path,
}

impl<'a> Importer<'a> {
    /// Returns `None` if this process is itself running inside such an import.
    pub fn new(system: &'a System, interpreter: &'a Path) -> Option<Self> {
        (!system.has_var(IS_CHILD)).then_some(Self { system, interpreter })
    }

    /// Imports the modules in turn, in one new process.
    pub fn import(&self, modules: &[String]) -> Result<ImportReport, ProbeFailure> {
        // Python imports from the current directory first, so the child runs in an empty one.
        let folder = tempfile::tempdir()?;
        let child_limit = (TIME_LIMIT.as_secs() + 5).to_string();
        let mut command = self.system.command(self.interpreter);
        command
            .current_dir(folder.path())
            .args(["-c", include_str!("imports.py"), ANSWER_PREFIX, &child_limit])
            .args(modules);
        // If an extension build is killed at the time limit, it leaves a lock file that every later
        // import would wait for. So such builds go to the temporary folder.
        command.env("TORCH_EXTENSIONS_DIR", folder.path().join(".extensions")).env(IS_CHILD, "1");
        // Relative entries are made absolute, since the child has another working directory.
        let folders = self
            .system
            .entries("LD_LIBRARY_PATH")
            .into_iter()
            .filter_map(|folder| std::path::absolute(folder).ok());
        command.env("LD_LIBRARY_PATH", self.system.join_paths(folders));
        let (status, printed) = run_with_limit(command, TIME_LIMIT)?;
        let before = printed.split(ANSWER_PREFIX).next().unwrap_or_default().trim();
        match answer_in::<ImportReport>(&printed) {
            Some(report) => Ok(ImportReport { printed: before.to_owned(), ..report }),
            None => Err(ProbeFailure::Crashed(match before.lines().last() {
                Some(last_line) => format!("{status}: {last_line}"),
                None => status.to_string(),
            })),
        }
    }
}
