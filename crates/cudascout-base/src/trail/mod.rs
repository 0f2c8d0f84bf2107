//! The *trail* of a search: the list of places that it tried, which `--explain` and errors show.

mod defect;
mod reason;
mod source;
mod via;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use log::Level;

pub use self::defect::Defect;
pub use self::reason::{PathProblem, Reason};
pub use self::source::Source;
pub use self::via::Via;
use crate::Version;

/// The log of a search: each place that it tried, in order, and why the place was used or skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trail(Vec<Step>);

impl Trail {
    /// Returns the steps in the order in which the search took them.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Returns the steps that point to a mistake in the user's set-up, such as a variable that
    /// names a deleted folder.
    pub fn warnings(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().filter(|step| step.verdict == Verdict::Warning)
    }
}

impl<'a> IntoIterator for &'a Trail {
    type Item = &'a Step;
    type IntoIter = std::slice::Iter<'a, Step>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// The outcome of trying one place during a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// This became the toolkit's main installation (its anchor): it fixes the CUDA major version,
    /// and is the first choice for each file.
    Selected,
    /// This is the file that was asked for.
    Found,
    /// This is the file that was asked for, taken from an installation other than the selected one.
    Borrowed,
    /// CUDA files were found here, but they are unusable or do not satisfy the request.
    Skipped,
    /// Nothing was found here.
    Empty,
    /// The user's set-up has a mistake that the search worked around, such as a `CUDA_HOME` that
    /// names a deleted folder.
    Warning,
    /// Information that did not affect the result, such as that the system loader would pick
    /// another copy of a library.
    Note,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Selected => "selected",
            Self::Found => "found",
            Self::Borrowed => "borrowed",
            Self::Skipped => "skipped",
            Self::Empty => "empty",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// One entry of a search's log ([`Trail`]): a place that was tried, such as `/usr/local/cuda`, and
/// the outcome.
#[derive(Clone, Debug, Eq)]
pub struct Step {
    verdict: Verdict,
    source: Source,
    /// The file or folder that was tried. It is an `OsString`, which compares faster than a
    /// `PathBuf`, because each new step is compared with every earlier one to drop duplicates.
    path: Option<OsString>,
    cuda: Option<Version>,
    cause: Reason,
    /// `cause` as text, formatted on the first call of [`Step::reason`].
    reason_text: OnceLock<String>,
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        (self.verdict, self.source, &self.path, self.cuda, &self.cause)
            == (other.verdict, other.source, &other.path, other.cuda, &other.cause)
    }
}

impl Step {
    /// Returns the outcome of trying this place.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Returns how the search learned of this place.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Returns the file or folder that was tried, or `None` if the step is not about any path.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref().map(Path::new)
    }

    /// Returns the CUDA release that was found at this place, if it is known.
    pub fn cuda(&self) -> Option<Version> {
        self.cuda
    }

    /// Returns the reason for the verdict, as text for the user.
    pub fn reason(&self) -> &str {
        self.reason_text.get_or_init(|| self.cause.to_string())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:8}  {:8}  ", self.verdict, self.source)?;
        match (&self.path, self.cuda) {
            (Some(path), Some(cuda)) => write!(f, "{} (CUDA {cuda}): ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, _) => {}
        }
        self.cause.fmt(f)
    }
}

/// Methods that add steps to a trail.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Trail {
    /// Adds a step and logs it, unless the trail already has an equal step.
    pub fn push(&mut self, step: Step) {
        if !self.0.contains(&step) {
            // Empty places get the lower log level, since generating a `CUDA_HOME` looks for
            // hundreds of files that few toolkits have.
            let level = if step.verdict == Verdict::Empty { Level::Trace } else { Level::Debug };
            log::log!(level, "search: {step}");
            self.0.push(step);
        }
    }

    /// Adds the steps of `other` that this trail does not have yet.
    pub fn append(&mut self, other: &Trail) {
        for step in &other.0 {
            if !self.0.contains(step) {
                self.0.push(step.clone());
            }
        }
    }
}

/// Builder methods for a step, and access to its reason as a value.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Step {
    /// Creates a step with no path and no CUDA release.
    pub fn new(verdict: Verdict, source: Source, cause: Reason) -> Self {
        Self { verdict, source, path: None, cuda: None, cause, reason_text: OnceLock::new() }
    }

    /// Sets the file or folder that the step is about.
    pub fn at(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into().into()), ..self }
    }

    /// Sets the CUDA release that was found at the step's path.
    pub fn of_cuda(self, cuda: Option<Version>) -> Self {
        Self { cuda, ..self }
    }

    /// Returns the reason for the verdict as a value. [`Step::reason`] returns it as text.
    pub fn cause(&self) -> &Reason {
        &self.cause
    }
}
