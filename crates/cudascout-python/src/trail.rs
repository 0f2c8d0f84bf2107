//! A search's *trail*: the places that it tried, in order. Results and exceptions both have one.

use std::ffi::{OsStr, OsString};

use pyo3::{pyclass, pymethods};

/// Converts a trail to a list of Python objects.
pub fn steps(trail: &cudascout_base::Trail) -> Vec<Step> {
    let step = |step: &cudascout_base::Step| Step {
        verdict: step.verdict().to_string(),
        source: step.source().to_string(),
        path: step.path().map(Into::into),
        reason: step.reason().to_owned(),
    };
    trail.steps().iter().map(step).collect()
}

/// One place that a search tried, and why it was selected or skipped.
#[pyclass(frozen, eq, get_all, module = "cudascout")]
#[derive(PartialEq)]
pub struct Step {
    verdict: String,
    source: String,
    path: Option<OsString>,
    reason: String,
}

#[pymethods]
impl Step {
    #[new]
    fn new(verdict: String, source: String, path: Option<OsString>, reason: String) -> Self {
        Self { verdict, source, path, reason }
    }

    /// Supports `pickle`: an exception that leaves a worker process is pickled with its trail.
    fn __getnewargs__(&self) -> (&str, &str, Option<&OsStr>, &str) {
        (&self.verdict, &self.source, self.path.as_deref(), &self.reason)
    }

    fn __repr__(&self) -> String {
        let place =
            self.path.as_ref().map(|path| format!(" {}", path.display())).unwrap_or_default();
        format!("<Step {} {}{place}: {}>", self.verdict, self.source, self.reason)
    }
}
