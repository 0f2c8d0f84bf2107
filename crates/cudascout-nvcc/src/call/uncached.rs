use std::fmt;

/// Why a call was left to nvcc, or its result was not kept.
#[derive(Clone, Debug, PartialEq)]
pub enum Uncached {
    /// It links, preprocesses, or only asks nvcc something.
    NotACompile,
    /// It has several sources, or none.
    Sources,
    /// What this flag reads or writes is not known.
    Flag(String),
    /// An argument or a header's path has characters that cannot be followed through nvcc.
    Characters,
    /// Its output is a device or a pipe.
    Output,
    /// nvcc's steps for it are not those that cudascout knows.
    Steps,
    /// It depends on the clock, on this machine, or on a file that the preprocessor does not name.
    Volatile,
    /// A file that it read was changed meanwhile.
    Unsettled,
    /// A step failed before all that nvcc runs first had passed, so nvcc may stop at another error.
    FailedOutOfTurn,
    /// A file of the build's own could not be read or written.
    Io,
}

impl fmt::Display for Uncached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotACompile => "it is a link or a query",
            Self::Sources => "it does not have exactly one source",
            Self::Flag(flag) => return write!(f, "the flag {flag} is not understood"),
            Self::Characters => "an argument or a path has unusual characters",
            Self::Output => "its output is not a regular file",
            Self::Steps => "nvcc's steps for it are not recognised",
            Self::Volatile => "it uses `native`, the time, .incbin or the like",
            Self::Unsettled => "a file changed while it was compiled",
            Self::FailedOutOfTurn => "it failed, and nvcc might have met another error first",
            Self::Io => "a file could not be read or written, or a program could not start",
        })
    }
}
