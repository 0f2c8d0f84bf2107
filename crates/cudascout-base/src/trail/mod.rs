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

/// Each place that a search tried, in order, and why it was taken or passed over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trail(Vec<Step>);

impl Trail {
    /// The steps, in the order they were taken.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// The steps that point to a mistake in the user's set-up, such as a stale variable.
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

/// What a search made of one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// This installation anchors the toolkit.
    Selected,
    /// This file is the answer.
    Found,
    /// This file is the answer, and comes from outside the anchor.
    Borrowed,
    /// Something was here, but it does not serve.
    Skipped,
    /// Nothing was here.
    Empty,
    /// A mistake in the set-up, which the search went around.
    Warning,
    /// Worth knowing, though it changed nothing.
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

/// One entry of a [`Trail`].
#[derive(Clone, Debug, Eq)]
pub struct Step {
    verdict: Verdict,
    source: Source,
    /// Not a `PathBuf`, which is slow to compare with each step of a long trail.
    path: Option<OsString>,
    cuda: Option<Version>,
    cause: Reason,
    /// The cause in words, once somebody has asked for them.
    words: OnceLock<String>,
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        (self.verdict, self.source, &self.path, self.cuda, &self.cause)
            == (other.verdict, other.source, &other.path, other.cuda, &other.cause)
    }
}

impl Step {
    /// What the search made of the place.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The source that led there.
    pub fn source(&self) -> Source {
        self.source
    }

    /// The file or folder, unless the source had none to offer.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref().map(Path::new)
    }

    /// The CUDA release seen there.
    pub fn cuda(&self) -> Option<Version> {
        self.cuda
    }

    /// Why, in words.
    pub fn reason(&self) -> &str {
        self.words.get_or_init(|| self.cause.to_string())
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

/// Adding to a [`Trail`].
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Trail {
    /// Adds a step, unless the trail tells of it already.
    pub fn push(&mut self, step: Step) {
        if !self.0.contains(&step) {
            // Making a home looks for hundreds of files that few toolkits have.
            let level = if step.verdict == Verdict::Empty { Level::Trace } else { Level::Debug };
            log::log!(level, "search: {step}");
            self.0.push(step);
        }
    }

    /// Adds each step of another trail.
    pub fn append(&mut self, other: &Trail) {
        for step in &other.0 {
            if !self.0.contains(step) {
                self.0.push(step.clone());
            }
        }
    }
}

/// Making a [`Step`], and reading its cause.
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Step {
    /// A step with no path and no release yet.
    pub fn new(verdict: Verdict, source: Source, cause: Reason) -> Self {
        Self { verdict, source, path: None, cuda: None, cause, words: OnceLock::new() }
    }

    /// Says which file or folder it is about.
    pub fn at(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into().into()), ..self }
    }

    /// Says which CUDA release was seen there.
    pub fn of_cuda(self, cuda: Option<Version>) -> Self {
        Self { cuda, ..self }
    }

    /// What [`Step::reason`] puts into words.
    pub fn cause(&self) -> &Reason {
        &self.cause
    }
}
