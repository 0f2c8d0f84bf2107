use std::path::PathBuf;

use cudascout_base::Error;
use cudascout_engine::Toolkit;
use cudascout_home::host_compiler::Unfit;

use crate::gcc;

/// What an install came to.
pub struct Installed {
    /// What has the compiler now.
    pub toolkit: Toolkit,
    /// Whether any of the toolkit was fetched.
    pub is_new: bool,
    /// The damaged files that were put back.
    pub repaired: Vec<PathBuf>,
    /// The host compiler that was added, and why.
    pub gcc: Option<(PathBuf, Unfit)>,
    /// The project's files that were written.
    pub written: Vec<PathBuf>,
    /// The project that was passed over, since it asks for another release than was named.
    pub other_project: Option<PathBuf>,
    /// Why the lock lacks a platform, for each that it does.
    pub unresolved: Vec<Error>,
}

impl Installed {
    pub(crate) fn new(
        toolkit: Toolkit,
        is_new: bool,
        mut repaired: Vec<PathBuf>,
        gcc: gcc::Outcome,
    ) -> Self {
        repaired.extend(gcc.repaired);
        let (written, other_project, unresolved) = Default::default();
        Self { toolkit, is_new, repaired, gcc: gcc.added, written, other_project, unresolved }
    }
}
