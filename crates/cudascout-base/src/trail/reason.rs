//! Why a search took a place or passed over it. Parts and groups are held as text, since this crate
//! cannot see the catalog.

#![allow(missing_docs, reason = "`Display`, just below each enum, says what a variant means")]

use std::{fmt, io};

use super::{Defect, Via};
use crate::{Platform, Requirement, Version, files};

/// Why a step of a trail has its verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    // What a source has to say.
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

    // Why an installation is the anchor, or is not.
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

    // Why a part comes from an installation, or does not.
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
            Self::NoRootVariable => f.write_str("CUDA_PATH, CUDA_HOME and the like are not set"),
            Self::NoPython => f.write_str("no Python environment is active, and none is on PATH"),
            Self::NoWheels => f.write_str("has none of NVIDIA's wheels"),
            Self::NoConda => f.write_str("no conda environment is active"),
            Self::NoNixInput => f.write_str("no input of this Nix build or shell is CUDA's"),
            Self::NoNvccOnPath => f.write_str("no nvcc is on PATH"),
            Self::NoLibraryInReach => {
                f.write_str("no CUDA library is within the system loader's reach")
            }
            Self::NoWellKnownFolder => f.write_str("no well-known folder exists"),
            Self::NoDriver => {
                f.write_str("no driver is within the loader's reach, or in a known folder")
            }
            Self::NothingUsable => f.write_str("holds no usable CUDA"),
            Self::BadVariable { name, problem } => write!(f, "{name} is passed over: it {problem}"),
            Self::Defect(defect) => defect.fmt(f),
            Self::Replay => f.write_str(
                "a home is in the environment, so the variables are read as they were when it was \
                 made; to search afresh, leave the shell that has it",
            ),

            Self::PatchNotCompared(version) => write!(
                f,
                "of {version}, only {} was compared; a project's lock file is exact",
                version.release()
            ),
            Self::ProjectPythonAbsent => f.write_str("the project's `python` does not exist"),
            Self::NotLocked => f.write_str("is not the project's locked toolkit"),
            Self::OwnsLoaded { library } => write!(f, "it owns {library}, which is already loaded"),
            Self::FirstThatFits(via) => write!(f, "the first that fits{}", by(via)),
            Self::FirstAddOn => {
                f.write_str("no runtime, nvcc or NVRTC fits, so this is the first of the rest")
            }
            Self::FirstWithoutCompiler => {
                f.write_str("the first that fits, since none can get an nvcc")
            }
            Self::LastResort => f.write_str("no other installation fits"),
            Self::UnknownRelease(wanted) => {
                write!(f, "its release cannot be read, so it may not be CUDA {wanted}")
            }
            Self::UnwantedRelease(wanted) => write!(f, "is not CUDA {wanted}"),
            Self::NotForPackage { package, major } => {
                write!(f, "is not CUDA {major}, which the Python package {package} needs")
            }
            Self::NoLibrariesFor(target) => write!(f, "has no libraries for {target}"),
            Self::NoCompiler => f.write_str("cannot get an nvcc"),
            Self::UnmetNeed { part } => write!(f, "has no {part}, and can borrow none"),

            Self::Has { part, via } => write!(f, "{part}{}", by(via)),
            Self::Lacks { part } => write!(f, "has no {part}"),
            Self::OtherMajor => f.write_str("belongs to another major"),
            Self::OtherReleaseThanGroup { release, group, rest } => {
                write!(f, "is of release {release}, but the rest of the {group} group is of {rest}")
            }
            Self::OtherReleaseThanRuntime { release, rest } => {
                write!(f, "is of release {release}, but the rest of the runtime is of {rest}")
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
        if files::is_absence(&error) { Self::Absent } else { Self::Unreadable(error.to_string()) }
    }
}
