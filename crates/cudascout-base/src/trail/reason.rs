//! Why a search used a place or skipped it.
//!
//! Parts (such as `cublas`) and groups of parts are held as strings, since this crate cannot depend
//! on the catalog that defines them.

#![allow(missing_docs, reason = "`Display`, just below each enum, says what a variant means")]

use std::{fmt, io};

use super::{Defect, Via};
use crate::{Platform, Requirement, Version, files};

/// Why a search for CUDA used or skipped a folder or a file, such as "has no nvcc". The `Display`
/// implementation has each variant's meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    // What a search source (the variables, conda, `PATH`, and so on) reports.
    NoRootVariable,
    NoPython,
    NoWheels,
    NoConda,
    NoNixInput,
    NoNvccOnPath,
    NoLibraryInReach,
    NoWellKnownFolder,
    NoDriver,
    NothingUsable,
    BadVariable { name: &'static str, problem: PathProblem },
    Defect(Defect),
    Replay,
    PatchNotCompared(Version),
    ProjectPythonAbsent,

    // Why an installation was or was not chosen as the anchor, which fixes the CUDA major.
    OwnsLoaded { library: String },
    FirstThatFits(Option<Via>),
    FirstAddOn,
    FirstWithoutCompiler,
    LastResort,
    UnknownRelease(Requirement),
    UnwantedRelease(Requirement),
    NotForPackage { package: String, major: u32 },
    NoLibrariesFor(Platform),
    NoCompiler,
    NotLocked,
    UnmetNeed { part: String },

    // Why a library, header or tool was or was not taken from an installation.
    Has { part: String, via: Option<Via> },
    Lacks { part: String },
    OtherMajor,
    OtherReleaseThanGroup { release: Version, group: &'static str, rest: Version },
    OtherReleaseThanRuntime { release: Version, rest: Version },
    LacksSymbol { symbol: String, dependant: &'static str },
    NeedsSymbol { symbol: String, dependency: &'static str },
    GroupLacks { group: &'static str, parts: Vec<String> },
    GroupMixes { group: &'static str, parts: Box<[(String, Version); 2]> },
    LoaderPicksAnother { soname: String, via: Via },
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by =
            |via: &Option<Via>| via.iter().map(|via| format!(", by {via}")).collect::<String>();
        match self {
            Self::NoRootVariable => {
                f.write_str("CUDA_PATH, CUDA_HOME and similar variables are not set")
            }
            Self::NoPython => f.write_str("no Python environment is active, and none is on PATH"),
            Self::NoWheels => f.write_str("has none of NVIDIA's wheels"),
            Self::NoConda => f.write_str("no conda environment is active"),
            Self::NoNixInput => {
                f.write_str("no input of this Nix build or shell is a CUDA package")
            }
            Self::NoNvccOnPath => f.write_str("no nvcc is on PATH"),
            Self::NoLibraryInReach => {
                f.write_str("no CUDA library is on the system loader's search path")
            }
            Self::NoWellKnownFolder => f.write_str("none of CUDA's usual install folders exists"),
            Self::NoDriver => {
                f.write_str("no driver is on the loader's search path or in the usual folders")
            }
            Self::NothingUsable => f.write_str("holds no usable CUDA"),
            Self::BadVariable { name, problem } => write!(f, "{name} is ignored: it {problem}"),
            Self::Defect(defect) => defect.fmt(f),
            Self::Replay => f.write_str(
                "this shell was set up by cudascout, as with `cudascout env`, so CUDA_HOME and \
                 similar variables are read as they were before that; to search afresh, leave this \
                 shell",
            ),

            Self::PatchNotCompared(version) => write!(
                f,
                "of {version}, only {} was compared with the installed CUDA releases; to require \
                 an exact patch version, use a project with a lock file",
                version.release()
            ),
            Self::ProjectPythonAbsent => {
                f.write_str("the `python` in cudascout.toml does not exist")
            }
            Self::NotLocked => f.write_str("is not the toolkit that cudascout.lock describes"),
            Self::OwnsLoaded { library } => {
                write!(f, "contains {library}, which this process has already loaded")
            }
            Self::FirstThatFits(via) => {
                write!(f, "the first installation that matches the request{}", by(via))
            }
            Self::FirstAddOn => f.write_str(
                "the first match; one with cudart, nvcc or NVRTC would be preferred, but there is none",
            ),
            Self::FirstWithoutCompiler => {
                f.write_str("the first match; one with an nvcc would be preferred, but there is none")
            }
            Self::LastResort => f.write_str("no other installation matches the request"),
            Self::UnknownRelease(wanted) => {
                write!(f, "its release cannot be read, so it may not be CUDA {wanted}")
            }
            Self::UnwantedRelease(wanted) => write!(f, "is not CUDA {wanted}"),
            Self::NotForPackage { package, major } => {
                write!(f, "is not CUDA {major}, which the Python package {package} needs")
            }
            Self::NoLibrariesFor(target) => write!(f, "has no libraries for {target}"),
            Self::NoCompiler => {
                f.write_str("has no nvcc, and no other installation can supply a compatible one")
            }
            Self::UnmetNeed { part } => {
                write!(f, "has no {part}, and no other installation has a compatible copy")
            }

            Self::Has { part, via } => write!(f, "{part}{}", by(via)),
            Self::Lacks { part } => write!(f, "has no {part}"),
            Self::OtherMajor => f.write_str("belongs to another CUDA major version"),
            Self::OtherReleaseThanGroup { release, group, rest } => {
                write!(f, "is from release {release}, but the selected parts of the {group} group are from {rest}")
            }
            Self::OtherReleaseThanRuntime { release, rest } => {
                write!(f, "is from CUDA {release}, but the selected cudart is from CUDA {rest}")
            }
            Self::LacksSymbol { symbol, dependant } => {
                write!(f, "lacks {symbol}, which {dependant} needs")
            }
            Self::NeedsSymbol { symbol, dependency } => {
                write!(f, "needs {symbol}, which the toolkit's {dependency} lacks")
            }
            Self::GroupLacks { group, parts } => {
                write!(f, "its {group} group lacks {}", parts.join(", "))
            }
            Self::GroupMixes { group, parts } => {
                let [(lead, expected), (odd, version)] = &**parts;
                write!(f, "its {group} group mixes {lead} {expected} with {odd} {version}")
            }
            Self::LoaderPicksAnother { soname, via } => {
                write!(f, "the system loader would pick this {soname} instead, by {via}")
            }
        }
    }
}

/// What is wrong with a path that the user gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathProblem {
    Relative,
    Absent,
    Unreadable(String),
    NotAFolder,
    NotAnNvcc,
    NotAPythonEnvironment,
    HoldsNo(&'static str),
    HoldsNoUsable(&'static str),
}

impl fmt::Display for PathProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Relative => f.write_str("is a relative path"),
            Self::Absent => f.write_str("does not exist"),
            Self::Unreadable(cause) => write!(f, "cannot be read: {cause}"),
            Self::NotAFolder => f.write_str("is not the full path of a folder"),
            Self::NotAnNvcc => f.write_str("does not name an nvcc"),
            Self::NotAPythonEnvironment => f.write_str("is not a Python environment"),
            Self::HoldsNo(component) => write!(f, "holds no {component}"),
            Self::HoldsNoUsable(component) => write!(f, "holds no usable {component}"),
        }
    }
}

impl From<io::Error> for PathProblem {
    fn from(error: io::Error) -> Self {
        if files::is_not_found(&error) { Self::Absent } else { Self::Unreadable(error.to_string()) }
    }
}
