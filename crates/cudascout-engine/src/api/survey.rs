use std::sync::{Arc, OnceLock};

use cudascout_base::{Result, Trail};
use cudascout_catalog::{self as catalog, Kind};

use crate::settings::Options;
use crate::sources::{Search, locked_root};
use crate::{Found, Installation, Toolkit, select};

/// Every installation on a machine. Each answer is worked out when it is first asked for.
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

    /// The installations, in the order of their sources.
    pub fn installations(&self) -> &[Installation] {
        self.installations.get_or_init(|| {
            let mut all: Vec<_> = self.search.sites().flat_map(Installation::all_in).collect();
            // An anchor that only a loaded library led to is in no source.
            if let Ok(anchor) = self.toolkit().map(Toolkit::anchor)
                && !all.contains(anchor)
            {
                all.insert(0, anchor.clone());
            }
            all
        })
    }

    /// The toolkit that the request selects, or why there is none.
    pub fn toolkit(&self) -> Result<&Toolkit> {
        self.toolkit
            .get_or_init(|| select::select(&self.search).map(Toolkit::new))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The driver's main library, or why there is none.
    pub fn driver(&self) -> Result<Found> {
        Toolkit::new(select::driver_alone(&self.search))
            .locate_entry(catalog::entry(Kind::Lib, "cuda"))
    }

    /// What each source had to say, and each file that was passed over as unusable.
    pub fn trail(&self) -> Trail {
        let mut trail = Trail::default();
        for leads in self.search.leads().chain([self.search.components()]) {
            trail.append(&leads.trail);
            leads.sites.iter().flat_map(|site| site.defects()).for_each(|step| trail.push(step));
        }
        trail
    }
}

impl std::fmt::Debug for Survey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.installations()).finish()
    }
}

/// What a [`Survey`] knows besides the installations.
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Survey {
    /// The options that would make this survey again, with no help from variables.
    pub fn options(&self) -> Options {
        self.search.options()
    }

    /// The prefix of the Python environment.
    pub fn python_prefix(&self) -> Option<&std::path::Path> {
        self.search.python().0.as_ref().map(|python| python.prefix.as_path())
    }

    /// Whether the user activated or named that environment. One that only a project file names may be a
    /// stranger's, and one that is merely on `PATH` may be the system's.
    pub fn is_python_chosen_by_user(&self) -> bool {
        self.search.is_python_chosen_by_user()
    }

    /// The toolkit of the project's lock, if that is installed, however damaged it may be.
    pub fn locked_root(&self) -> Option<std::path::PathBuf> {
        locked_root(&self.search)?.ok()
    }

    /// The folders that the Python environment has packages in.
    pub fn site_packages(&self) -> Vec<std::path::PathBuf> {
        let own = self
            .search
            .python()
            .0
            .iter()
            .flat_map(|python| &python.sites)
            .map(|(site, _)| site.clone());
        self.search.python_path().into_iter().chain(own).collect()
    }
}
