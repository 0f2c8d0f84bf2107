//! Why a host compiler does not serve, and where to get one that does.

use std::fmt;
use std::path::PathBuf;

use cudascout_base::{Platform, Version};
use cudascout_engine::Toolkit;

/// Why nvcc cannot use a host compiler.
#[derive(Clone, Debug, PartialEq)]
pub enum Unfit {
    /// It is newer than the toolkit's headers accept.
    TooNew {
        /// The compiler.
        path: PathBuf,
        /// `gcc` or `clang`.
        family: &'static str,
        /// Its major version.
        major: u32,
        /// The newest that is accepted.
        newest: u32,
    },
    /// No program of this name is on `PATH`.
    Absent(String),
    /// It builds for the host, and the target is this.
    OtherTarget(Platform),
    /// Its glibc declares this function, and the toolkit does so differently.
    Glibc(&'static str),
    /// The project needs a gcc of its own.
    NotTheProjects,
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooNew { path, family, major, newest } => write!(
                f,
                "{} is {family} {major}, and this nvcc supports {family} up to {newest}",
                path.display()
            ),
            Self::Absent(name) => write!(f, "no {name} is on PATH"),
            Self::Glibc(function) => write!(
                f,
                "this glibc's math.h clashes with the toolkit's headers over `{function}`"
            ),
            Self::NotTheProjects => f.write_str("the project needs a gcc of its own"),
            Self::OtherTarget(target) => write!(f, "the target is {target}"),
        }
    }
}

/// Where to get a g++ that fits. It is shown as the command that installs it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompilerPackage {
    /// From `cudascout install`, which is told of the release if the user was.
    Managed(Option<Version>),
    /// Debian's cross compiler of this major version, for this target.
    AptCross(u32, Platform),
}

impl CompilerPackage {
    pub(super) fn of(toolkit: &Toolkit, gcc: u32) -> Self {
        match toolkit.system() {
            system if system.is_cross() => Self::AptCross(gcc, system.target()),
            _ => Self::Managed(toolkit.cuda().filter(|_| !toolkit.stated_options().cuda.is_any())),
        }
    }
}

impl fmt::Display for CompilerPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Managed(None) => f.write_str("cudascout install"),
            Self::Managed(Some(release)) => write!(f, "cudascout install --cuda {release}"),
            Self::AptCross(gcc, target) => {
                write!(f, "sudo apt install g++-{gcc}-{}", target.triplet().replace('_', "-"))
            }
        }
    }
}
