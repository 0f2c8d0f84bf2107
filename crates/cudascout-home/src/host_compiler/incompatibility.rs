//! Why a host compiler cannot be used, and where to get one that can.

use std::fmt;
use std::path::PathBuf;

use cudascout_base::{Platform, Version};
use cudascout_engine::Toolkit;

/// Why nvcc cannot use a host compiler.
#[derive(Clone, Debug, PartialEq)]
pub enum Incompatibility {
    /// The compiler is newer than the toolkit's headers accept.
    TooNew {
        /// The compiler's path.
        path: PathBuf,
        /// `gcc` or `clang`.
        family: &'static str,
        /// The compiler's major version.
        major: u32,
        /// The newest major version that the toolkit accepts.
        newest: u32,
    },
    /// No program of this name is on `PATH`.
    Absent(String),
    /// The default compiler builds for the host, but the build is for this other platform.
    OtherTarget(Platform),
    /// The system's glibc and the toolkit's headers declare this function differently.
    Glibc(&'static str),
    /// The `need` list in `cudascout.toml` has `gcc`, so the system's compiler is not used.
    ProjectListsGcc,
}

impl fmt::Display for Incompatibility {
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
            Self::ProjectListsGcc => f.write_str("cudascout.toml lists `gcc` in `need`"),
            Self::OtherTarget(target) => write!(f, "this is a cross build for {target}"),
        }
    }
}

/// Where to get a g++ that nvcc supports. It displays as the command that installs the compiler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompilerPackage {
    /// From `cudascout install`. The CUDA release is included if the user asked for a particular
    /// one.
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
