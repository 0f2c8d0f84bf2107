//! Importing Python modules in a child process.

use std::path::{Path, PathBuf};
use std::time::Duration;

use cudascout_base::System;
use serde::Deserialize;

use super::ProbeFailure;
use super::child::{ANSWER, answer_in, run_with_limit};

/// A first import of a large package compiles thousands of files to bytecode.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// Set in the child, since a package may call `cudascout.doctor()` as it is imported.
const IS_CHILD: &str = "_CUDASCOUT_IMPORT_PROBE";

/// What came of an import.
#[derive(Deserialize)]
pub struct ImportReport {
    /// The exception that ended it, and then those that led to that. There are none if it worked.
    pub errors: Vec<PythonError>,
    /// The real path of each file that the process had mapped by then.
    pub loaded: Vec<PathBuf>,
    /// All that it printed before the answer.
    #[serde(skip)]
    pub printed: String,
}

impl ImportReport {
    /// What the loader said of the first cause, if that was its complaint.
    pub fn complaint(&self) -> Option<Complaint<'_>> {
        self.errors.iter().rev().find_map(|error| Complaint::in_text(&error.message))
    }
}

/// Why glibc's loader did not load a library.
#[derive(Clone, Copy)]
pub enum Complaint<'a> {
    /// It did not find the library of this name.
    NotFound(&'a str),
    UndefinedSymbol {
        file: &'a str,
        symbol: &'a str,
    },
}

impl<'a> Complaint<'a> {
    pub fn in_text(text: &'a str) -> Option<Self> {
        let file_name_at_end = |text: &'a str| text.rsplit([' ', '\n', '\'', '(', '/']).next();
        if let Some((before, after)) = text.split_once(": undefined symbol: ") {
            let symbol = after.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
            return Some(Self::UndefinedSymbol { file: file_name_at_end(before)?, symbol });
        }
        file_name_at_end(text.split_once(": cannot open shared object file")?.0).map(Self::NotFound)
    }
}

/// An exception.
#[derive(Deserialize)]
pub struct PythonError {
    /// Such as `ImportError`.
    pub kind: String,
    pub message: String,
    /// The module that was not found, or an empty string.
    pub module: String,
}

/// An interpreter that may be run.
pub struct Importer<'a> {
    system: &'a System,
    interpreter: &'a Path,
}

impl<'a> Importer<'a> {
    /// There is none within such a child.
    pub fn new(system: &'a System, interpreter: &'a Path) -> Option<Self> {
        (!system.has_var(IS_CHILD)).then_some(Self { system, interpreter })
    }

    /// Imports the modules in turn, in one new process.
    pub fn import(&self, modules: &[String]) -> Result<ImportReport, ProbeFailure> {
        // Python imports from the current directory first, so that must be empty.
        let folder = tempfile::tempdir()?;
        let own_limit = (TIME_LIMIT.as_secs() + 5).to_string();
        let mut command = self.system.command(self.interpreter);
        command
            .current_dir(folder.path())
            .args(["-c", include_str!("imports.py"), ANSWER, &own_limit])
            .args(modules);
        // A build of PyTorch's that is cut short leaves a lock, on which every later import would wait.
        command.env("TORCH_EXTENSIONS_DIR", folder.path().join(".extensions")).env(IS_CHILD, "1");
        // The loader would take a relative folder from the empty one.
        let folders = self
            .system
            .entries("LD_LIBRARY_PATH")
            .into_iter()
            .filter_map(|folder| std::path::absolute(folder).ok());
        command.env("LD_LIBRARY_PATH", self.system.join_paths(folders));
        let (status, printed) = run_with_limit(command, TIME_LIMIT)?;
        let before = printed.split(ANSWER).next().unwrap_or_default().trim();
        match answer_in::<ImportReport>(&printed) {
            Some(report) => Ok(ImportReport { printed: before.to_owned(), ..report }),
            None => Err(ProbeFailure::Crashed(match before.lines().last() {
                Some(last_words) => format!("{status}: {last_words}"),
                None => status.to_string(),
            })),
        }
    }
}
