//! Why a host compiler does not serve, and where to get one that does.

use std::fmt;
use std::path::PathBuf;

use cudascout_base::{Platform, System, vars};
use cudascout_engine::prelude::*;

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
            Self::OtherTarget(target) => write!(f, "the target is {target}"),
        }
    }
}

/// The package of one major version of g++. It is shown as the command that installs it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompilerPackage {
    /// Debian's.
    Apt(u32),
    /// Debian's cross compiler for this target.
    AptCross(u32, Platform),
    /// Fedora's.
    Dnf(u32),
    /// conda-forge's.
    Conda(u32),
}

impl CompilerPackage {
    pub(super) fn of(system: &System, gcc: u32) -> Self {
        let is_on =
            |marker| system.rooted(marker).exists() && system.var(vars::CONDA_PREFIX).is_none();
        if system.is_cross() {
            Self::AptCross(gcc, system.target())
        } else if is_on("/etc/debian_version") {
            Self::Apt(gcc)
        } else if is_on("/etc/fedora-release") {
            Self::Dnf(gcc)
        } else {
            Self::Conda(gcc)
        }
    }
}

impl fmt::Display for CompilerPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apt(gcc) => write!(f, "sudo apt install g++-{gcc}"),
            Self::AptCross(gcc, target) => {
                write!(f, "sudo apt install g++-{gcc}-{}", target.triplet().replace('_', "-"))
            }
            Self::Dnf(gcc) => write!(f, "sudo dnf install gcc{gcc}-c++"),
            Self::Conda(gcc) => write!(f, "conda install -c conda-forge gxx={gcc}"),
        }
    }
}
