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
    /// The request is valid, but nothing on the machine satisfies it.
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
    /// Returns the kind's name in JSON output, such as `not-found`.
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

/// An error from cudascout. It says what is wrong, which places were searched, and what to do.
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
    /// The underlying error. It is never mutated, so `Error` can safely stay `UnwindSafe`.
    source: Option<Arc<AssertUnwindSafe<Cause>>>,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    /// Returns the broad cause of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the description of what is wrong, without the list of searched places and the help
    /// line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Returns the places that the search tried, such as `CUDA_HOME` and `/usr/local/cuda`. The
    /// list is empty if the error came before any search.
    pub fn trail(&self) -> &Trail {
        &self.0.trail
    }

    /// Returns advice on how to fix the error, if there is any.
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

/// Constructors and builder methods for errors.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Error {
    /// Creates an error with an empty trail and no help line.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, trail: Trail::default(), help: None, source: None }))
    }

    /// Creates an error of the kind [`ErrorKind::InvalidInput`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// Creates an error of the kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Creates an error of the kind [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// Creates an I/O error with the message "cannot {action} {path}: {cause}". `action` is a verb
    /// such as `write`.
    pub fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {}: {cause}", path.display()))
            .caused_by(cause)
    }

    /// Attaches the list of places that the search tried.
    pub fn with_trail(mut self, trail: Trail) -> Self {
        self.0.trail = trail;
        self
    }

    /// Sets the advice that is printed after `help:`.
    pub fn with_help(mut self, help: impl Into<Option<String>>) -> Self {
        self.0.help = help.into();
        self
    }

    /// Sets the underlying error, which [`std::error::Error::source`] returns.
    pub fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(cause.into())));
        self
    }

    /// Prefixes the message with where the faulty value came from, such as the name of an
    /// environment variable.
    pub fn prefixed_with(mut self, origin: impl fmt::Display) -> Self {
        self.0.message = format!("{origin}: {}", self.0.message);
        self
    }
}

/// Adds the path and the attempted action to an I/O error.
pub trait Context<T> {
    /// Converts an I/O error to an [`Error`] with the message "cannot {action} {path}: {cause}".
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(action, path, error))
    }
}
