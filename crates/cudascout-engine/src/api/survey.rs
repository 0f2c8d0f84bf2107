use std::sync::{Arc, OnceLock};

use cudascout_base::{Result, Trail};
use cudascout_catalog::{self as catalog, Kind};

use crate::settings::Options;
use crate::sources::{Search, locked_root};
use crate::{Found, Installation, Toolkit, select};

/// A list of every CUDA installation on a machine. Each result is computed when it is first asked
/// for.
///
/// ```
/// let survey = cudascout::Request::new().survey()?;
/// for installation in survey.installations() {
///     println!("{:?} in {}", installation.cuda(), installation.root().display());
/// }
/// # Ok::<(), cudascout::Error>(())
/// ```
pub struct Survey {
    search: Arc<Search>,
    installations: OnceLock<Vec<Installation>>,
    toolkit: OnceLock<Result<Toolkit>>,
}

impl Survey {
    pub(crate) fn new(search: Arc<Search>) -> Self {
        Self { search, installations: OnceLock::new(), toolkit: OnceLock::new() }
    }

    /// Returns all installations, in search order.
    pub fn installations(&self) -> &[Installation] {
        self.installations.get_or_init(|| {
            let mut all: Vec<_> = self.search.sites().flat_map(Installation::all_in).collect();
            // The selected installation is not in the list yet if it was found only through a
            // library that the process has loaded.
            if let Ok(anchor) = self.toolkit().map(Toolkit::anchor)
                && !all.contains(anchor)
            {
                all.insert(0, anchor.clone());
            }
            all
        })
    }

    /// Returns the toolkit that the request selects, or an error that says why there is none.
    pub fn toolkit(&self) -> Result<&Toolkit> {
        self.toolkit
            .get_or_init(|| select::select(&self.search).map(Toolkit::new))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Returns the driver's main library (`libcuda`), or an error that says why there is none.
    pub fn driver(&self) -> Result<Found> {
        Toolkit::new(select::driver_only(&self.search))
            .locate_entry(catalog::entry(Kind::Lib, "cuda"))
    }

    /// Returns the notes and warnings of every search source, and each file that was skipped as
    /// unusable.
    pub fn trail(&self) -> Trail {
        let mut trail = Trail::default();
        for results in self.search.source_results().chain([self.search.components()]) {
            trail.append(&results.trail);
            results.sites.iter().flat_map(|site| site.defects()).for_each(|step| trail.push(step));
        }
        trail
    }
}

impl std::fmt::Debug for Survey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.installations()).finish()
    }
}

/// Details of the search behind a survey: its options, its Python environment and its project.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Survey {
    /// Returns options that would repeat this survey without relying on `CUDASCOUT_*` variables.
    pub fn options(&self) -> Options {
        self.search.options()
    }

    /// Returns the prefix of the Python environment that was searched, if there is one.
    pub fn python_prefix(&self) -> Option<&std::path::Path> {
        self.search.python().0.as_ref().map(|python| python.prefix.as_path())
    }

    /// Returns whether the user activated or named the Python environment. An environment that only
    /// a project file names may be untrusted, and one that was only found on `PATH` may belong to
    /// the operating system.
    pub fn is_python_chosen_by_user(&self) -> bool {
        self.search.is_python_chosen_by_user()
    }

    /// Returns the root of the toolkit that the project's lock file describes, if it is installed,
    /// even if it is damaged.
    pub fn locked_root(&self) -> Option<std::path::PathBuf> {
        locked_root(&self.search)?.ok()
    }

    /// Returns the folders that the Python environment imports packages from, starting with
    /// `PYTHONPATH`.
    pub fn site_packages(&self) -> Vec<std::path::PathBuf> {
        let own = self
            .search
            .python()
            .0
            .iter()
            .flat_map(|python| &python.package_folders)
            .map(|(site, _)| site.clone());
        self.search.python_path().into_iter().chain(own).collect()
    }
}
