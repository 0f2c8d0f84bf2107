//! The results of an install and of a dry run.

use std::path::PathBuf;

use cudascout_base::{Error, Version};
use cudascout_engine::Toolkit;
use cudascout_home::host_compiler::Incompatibility;

use crate::gcc;
use crate::set_aside::SetAside;

/// The result of an install.
pub struct Installed {
    /// The toolkit that was installed or added to, or that already had all that was asked for.
    pub toolkit: Toolkit,
    /// Whether any packages were added to the toolkit.
    pub is_new: bool,
    /// The damaged files that were restored.
    pub repaired: Vec<PathBuf>,
    /// The folder to which the repair moved the damaged files, in case they were the user's edits.
    pub set_aside: Option<PathBuf>,
    /// The host compiler that was installed, and why it was needed.
    pub gcc: Option<(PathBuf, Incompatibility)>,
    /// The project's files that were written: `cudascout.toml`, `cudascout.lock`, or both.
    pub written: Vec<PathBuf>,
    /// The files that the user added or edited in the project's previous toolkit. That toolkit was
    /// not removed, so that they are not lost.
    pub left_behind: Vec<PathBuf>,
    /// The folder of a project that was ignored, because it is pinned to another release than the
    /// one requested.
    pub other_project: Option<PathBuf>,
    /// An error for each platform whose packages could not be resolved for the lock file.
    pub unresolved: Vec<Error>,
}

/// What an install would do, or what a command did that only downloads or locks.
pub struct InstallPlan {
    /// The CUDA release, which may be only a major if it has not been resolved yet.
    pub cuda: Version,
    /// The packages to download. Without a lock file, these are the requirements for pip or uv and
    /// the specs for conda.
    pub packages: Vec<String>,
    /// The damaged files that an install would restore.
    pub damaged: Vec<PathBuf>,
    /// The project's files, such as `cudascout.lock`, that were written or would be.
    pub written: Vec<PathBuf>,
    /// An error for each platform whose packages could not be resolved for the lock file.
    pub unresolved: Vec<Error>,
}

impl Installed {
    pub(crate) fn unchanged(toolkit: Toolkit) -> Self {
        Self {
            toolkit,
            is_new: false,
            repaired: Vec::new(),
            set_aside: None,
            gcc: None,
            written: Vec::new(),
            left_behind: Vec::new(),
            other_project: None,
            unresolved: Vec::new(),
        }
    }

    pub(crate) fn new(
        toolkit: Toolkit,
        is_new: bool,
        repaired: Vec<PathBuf>,
        gcc: gcc::Outcome,
        set_aside: &SetAside,
    ) -> Self {
        let (repaired, set_aside) =
            ([repaired, gcc.repaired].concat(), set_aside.folder().map(Into::into));
        Self { is_new, repaired, set_aside, gcc: gcc.added, ..Self::unchanged(toolkit) }
    }
}

impl InstallPlan {
    pub(crate) fn new(cuda: Version, packages: Vec<String>) -> Self {
        Self { cuda, packages, damaged: Vec::new(), written: Vec::new(), unresolved: Vec::new() }
    }
}
