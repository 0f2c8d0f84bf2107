use std::fmt;

/// How a search found a CUDA installation: through a variable, a Python environment, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A library that is already in the process.
    Loaded,
    /// A folder that `--toolkit`, `CUDASCOUT_TOOLKIT` or the request names as the only place to
    /// search.
    Pinned,
    /// An environment variable such as `CUDA_PATH`.
    Variable,
    /// The wheels of the Python environment.
    Wheels,
    /// A conda or pixi environment.
    Conda,
    /// The inputs of a Nix build or shell.
    Nix,
    /// The `nvcc` on `PATH`.
    Path,
    /// A library that the system's dynamic loader would find.
    Loader,
    /// A toolkit that `cudascout install` installed.
    Managed,
    /// A well-known folder, such as `/usr/local/cuda`.
    System,
}

impl Source {
    /// Returns the source's name in JSON output, such as `wheels`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Pinned => "pinned",
            Self::Variable => "variable",
            Self::Wheels => "wheels",
            Self::Conda => "conda",
            Self::Nix => "nix",
            Self::Path => "path",
            Self::Loader => "loader",
            Self::Managed => "managed",
            Self::System => "system",
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
