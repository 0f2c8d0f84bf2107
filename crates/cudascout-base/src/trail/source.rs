use std::fmt;

/// A way of learning where CUDA might be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A library that is already in the process.
    Loaded,
    /// The request's pin.
    Pinned,
    /// A variable such as `CUDA_PATH`.
    Variable,
    /// The wheels of the Python environment.
    Wheels,
    /// A conda or pixi environment.
    Conda,
    /// The inputs of a Nix build or shell.
    Nix,
    /// The `nvcc` on `PATH`.
    Path,
    /// What the system loader would find.
    Loader,
    /// A toolkit that `cudascout install` put in place.
    Managed,
    /// A well-known folder.
    System,
}

impl Source {
    /// The source's name in JSON.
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
