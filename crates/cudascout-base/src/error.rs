use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use crate::trail::Trail;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request itself is wrong: an unknown name, a malformed version, an unsupported target.
    InvalidInput,
    /// The request is sound, but nothing on the machine meets it.
    NotFound,
    /// A library was found, but could not be loaded or lacks a symbol.
    Load,
    /// A file could not be read or written.
    Io,
    /// Another program, such as nvcc or pip, failed.
    Tool,
    /// The result cannot be given or stored as asked, such as a path that a shell cannot express.
    Unsupported,
}

impl ErrorKind {
    /// The kind's name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid-input",
            Self::NotFound => "not-found",
            Self::Load => "load",
            Self::Io => "io",
            Self::Tool => "tool",
            Self::Unsupported => "unsupported",
        }
    }
}

/// What is wrong, what was seen, and what to do.
///
/// `Debug` prints the same text as `Display`, so that `?` in `main` reads well.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    trail: Trail,
    help: Option<String>,
    /// Nothing changes it, so `Error` stays safe to hold across a panic.
    source: Option<Arc<AssertUnwindSafe<Cause>>>,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Each place that was tried. It is empty when the error came before any search.
    pub fn trail(&self) -> &Trail {
        &self.0.trail
    }

    /// What to do about it, when that is known.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        for step in self.trail() {
            write!(f, "\n  {step}")?;
        }
        self.help().map_or(Ok(()), |help| write!(f, "\nhelp: {help}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source.as_ref()?.0)
    }
}

/// Making an [`Error`], which only cudascout does.
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Error {
    /// An error with no trail and no help yet.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, trail: Trail::default(), help: None, source: None }))
    }

    /// An error of the kind [`ErrorKind::InvalidInput`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// An error of the kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An error of the kind [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// `action` completes "cannot …", as in `write`.
    pub fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
            .caused_by(cause)
    }

    /// Adds the places that were tried.
    pub fn with_trail(mut self, trail: Trail) -> Self {
        self.0.trail = trail;
        self
    }

    /// Adds what to do about it.
    pub fn with_help(mut self, help: impl Into<Option<String>>) -> Self {
        self.0.help = help.into();
        self
    }

    /// Keeps the error that this one stems from, as its `source`.
    pub fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(cause.into())));
        self
    }

    /// Says where the faulty value came from, such as a variable's name.
    pub fn within(mut self, origin: impl fmt::Display) -> Self {
        self.0.message = format!("{origin}: {}", self.0.message);
        self
    }
}

/// Names the path and the action in an I/O error.
pub trait Context<T> {
    /// `action` completes "cannot …".
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(action, path, error))
    }
}
