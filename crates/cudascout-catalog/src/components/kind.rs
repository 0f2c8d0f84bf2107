use std::fmt;

use cudascout_base::Error;

use super::entries;

/// A kind of file that a toolkit provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A shared library.
    Lib,
    /// A set of headers.
    Header,
    /// A program.
    Tool,
    /// A static library.
    Static,
    /// An LLVM bitcode library.
    Bitcode,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Lib, Self::Header, Self::Tool, Self::Static, Self::Bitcode];

    /// Returns the names that can be looked up with this kind, on any platform.
    ///
    /// ```
    /// assert!(cudascout::Kind::Tool.names().any(|name| name == "ptxas"));
    /// ```
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        entries().filter(move |entry| entry.kind == self).map(|entry| entry.name)
    }

    /// Returns the kind's name on the command line and in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lib => "lib",
            Self::Header => "header",
            Self::Tool => "tool",
            Self::Static => "static",
            Self::Bitcode => "bitcode",
        }
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Lib => "library",
            Self::Header => "header set",
            Self::Tool => "tool",
            Self::Static => "static library",
            Self::Bitcode => "bitcode library",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Kind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "lib" | "libs" | "library" | "shared" => Ok(Self::Lib),
            "header" | "headers" | "include" => Ok(Self::Header),
            "tool" | "tools" | "bin" => Ok(Self::Tool),
            "static" => Ok(Self::Static),
            "bitcode" => Ok(Self::Bitcode),
            _ => Err(Error::invalid(format!("unknown kind `{text}`"))
                .with_help("the kinds are lib, header, tool, static and bitcode".to_owned())),
        }
    }
}
