//! The reasons why a compiler call is not cached.

use std::{fmt, io};

use cudascout_action::ExecuteError;

/// Why a compiler call bypassed the cache, or its result was not stored.
#[derive(Clone, Debug, PartialEq)]
pub enum Uncached {
    /// The call links, preprocesses, or only queries the compiler.
    NotACompile,
    /// The call has several sources or also links, and cannot be split into single compiles.
    Sources,
    /// The host compiler gets a source that is neither C nor C++.
    Language,
    /// The build ran the nvcc in this folder directly, bypassing the cache, and that nvcc started
    /// this call of the host compiler.
    OtherNvcc(String),
    /// The call may use a precompiled header.
    PrecompiledHeader,
    /// The call links a thin archive, which has its members' paths instead of their contents.
    ThinArchive,
    /// Preprocessing fails when it runs as a separate command, or when folders have fixed names
    /// such as `/cudascout/project`.
    PreprocessingFails,
    /// It is not known which files this flag reads or writes.
    Flag(String),
    /// This environment variable makes the host compiler write an extra file.
    Variable(&'static str),
    /// An argument or a header's path has shell syntax, a quote, a backslash or bytes that are not
    /// UTF-8, so the cache cannot tell what the compiler sees.
    Characters,
    /// The call uses a device or a pipe, or its output would overwrite its source.
    Output,
    /// The output is a symlink, or has other hard links.
    OutputIsLink,
    /// `nvcc --dryrun` fails with the call's arguments.
    Refused,
    /// The commands that `nvcc --dryrun` prints are not recognised.
    UnknownSteps,
    /// This program of the toolkit is a script, which may run anything.
    Script(String),
    /// The host compiler does not report its subcommands (`-###`) or its include path (`-v`).
    HostCompiler,
    /// The dependency file cannot be stored. Either nvcc runs its own steps, and with `-MMD` or
    /// `-MP` its file does not show exactly what they read; or the host compiler's file has an
    /// unexpected target.
    UnusableDepfile,
    /// The preprocessed source has no line markers to show which headers were read.
    NoLineMarkers,
    /// The preprocessed source has a date or a time of day.
    Clock,
    /// The source reads a file through `#embed`, `.incbin` or the like.
    EmbeddedFile,
    /// A macro builds the name that a `__has_include` asks for.
    UnknownProbe,
    /// nvcc gives the object's private symbols new names on each run, to keep them apart from
    /// another object's. That happens with `-rdc` if the source has no external symbol.
    UniqueModuleId,
    /// An input file changed during the compile, or too shortly before to rule that out.
    FileChanged,
    /// This step crashed, or was ended by a signal.
    Crashed(String),
    /// The compile failed with `--threads`, where nvcc reports an error for each thread.
    FailedWithThreads,
    /// This step succeeded, but one of its outputs is missing or truncated.
    IncompleteOutput(String),
    /// This step wrote a file that was not expected of it.
    ExtraOutput(String),
    /// The temporary folder has no room left.
    DiskFull,
    /// A file could not be read or written, or a program could not start.
    Io(io::ErrorKind),
    /// The compile was interrupted by a signal, or because another step failed.
    Stopped,
}

impl Uncached {
    /// Returns the short name under which `cudascout cache stats` counts this reason.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NotACompile => "not-a-compile",
            Self::Sources => "sources",
            Self::Language => "language",
            Self::OtherNvcc(_) => "other-nvcc",
            Self::PrecompiledHeader => "precompiled-header",
            Self::ThinArchive => "thin-archive",
            Self::PreprocessingFails => "preprocessing",
            Self::Flag(_) => "unknown-flag",
            Self::Variable(_) => "variable",
            Self::Characters => "characters",
            Self::Output => "special-output",
            Self::OutputIsLink => "linked-output",
            Self::Refused => "refused",
            Self::UnknownSteps => "unknown-steps",
            Self::Script(_) => "script",
            Self::HostCompiler => "host-compiler",
            Self::UnusableDepfile => "unusable-rule",
            Self::NoLineMarkers => "no-line-markers",
            Self::Clock => "clock",
            Self::EmbeddedFile => "embedded-file",
            Self::UnknownProbe => "unknown-probe",
            Self::UniqueModuleId => "unique-module-id",
            Self::FileChanged => "file-changed",
            Self::Crashed(_) => "crash",
            Self::FailedWithThreads => "failed-with-threads",
            Self::IncompleteOutput(_) => "incomplete-output",
            Self::ExtraOutput(_) => "extra-output",
            Self::DiskFull => "disk-full",
            Self::Io(_) => "io",
            Self::Stopped => "stopped",
        }
    }

    /// Converts an error from running `tool` into the reason for not caching the call.
    pub(crate) fn of_step(tool: &str, error: ExecuteError) -> Self {
        match error {
            ExecuteError::Stopped => Self::Stopped,
            ExecuteError::Io(error) => Self::Io(error.kind()),
            ExecuteError::MissingOutput(_) => Self::IncompleteOutput(tool.to_owned()),
            ExecuteError::DiskFull => Self::DiskFull,
        }
    }
}

impl From<io::Error> for Uncached {
    fn from(error: io::Error) -> Self {
        Self::of_step("", error.into())
    }
}

impl fmt::Display for Uncached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotACompile => {
                write!(f, "it is a link or a query, such as `--version`, and not a compile")
            }
            Self::Sources => write!(f, "it has several sources, or compiles and links at once"),
            Self::Language => write!(f, "its source is neither C nor C++"),
            Self::OtherNvcc(folder) => {
                write!(f, "the build starts {folder}/nvcc directly, bypassing `cudascout run`")
            }
            Self::PrecompiledHeader => write!(f, "it has a precompiled header"),
            Self::ThinArchive => write!(f, "it links a thin archive"),
            Self::PreprocessingFails => {
                write!(
                    f,
                    "it cannot be preprocessed separately, or with fixed folder names such as \
                     /cudascout/project"
                )
            }
            Self::Flag(flag) => write!(f, "the flag {} is not understood", flag.escape_debug()),
            Self::Variable(name) => write!(f, "{name} makes the host compiler write a file"),
            Self::Characters => {
                write!(f, "an argument has shell syntax, or a path has a quote or a backslash")
            }
            Self::Output => {
                write!(f, "it uses a device or a pipe, or its output is its own source")
            }
            Self::OutputIsLink => write!(f, "its output is a link to another file"),
            Self::Refused => write!(f, "nvcc refuses its arguments"),
            Self::UnknownSteps => write!(f, "nvcc's steps for it are not recognised"),
            Self::Script(name) => write!(f, "the toolkit's {name} is a script"),
            Self::HostCompiler => {
                write!(f, "the host compiler does not answer `-###` and `-v` like gcc or clang")
            }
            Self::UnusableDepfile => {
                write!(f, "its dependency file cannot be stored, as with `-MMD` behind a launcher")
            }
            Self::NoLineMarkers => write!(f, "the preprocessor's output has no line markers"),
            Self::Clock => write!(f, "it has a date or a time, as `__DATE__` and `__TIME__` give"),
            Self::EmbeddedFile => write!(f, "it reads a file with `#embed`, `.incbin` or the like"),
            Self::UnknownProbe => write!(f, "a macro builds the name in a `__has_include`"),
            Self::UniqueModuleId => {
                write!(f, "it defines no external symbol, so nvcc renames its symbols on each run")
            }
            Self::FileChanged => write!(f, "a file changed while it was compiled, or just before"),
            Self::Crashed(tool) => write!(f, "{tool} crashed or was stopped"),
            Self::FailedWithThreads => {
                write!(f, "it failed under `--threads`, so nvcc ran it again")
            }
            Self::IncompleteOutput(tool) => write!(f, "an output of {tool} was incomplete"),
            Self::ExtraOutput(tool) => write!(f, "{tool} wrote a file that was not expected"),
            Self::DiskFull => write!(f, "the disk is full"),
            Self::Io(kind) => write!(f, "a file or a program could not be used ({kind})"),
            Self::Stopped => write!(f, "it was interrupted"),
        }
    }
}
