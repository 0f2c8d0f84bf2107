//! Which files of the catalog a folder holds, at the least cost for one look-up and for hundreds.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use cudascout_base::{Defect, Memo, Os, files};
use cudascout_catalog::{self as catalog, Entry, Kind};

/// Asking for a few names is cheaper than listing a folder, which is cheaper than asking for many.
const PROBES_BEFORE_LISTING: u32 = 6;

type Names = Arc<Result<Vec<String>, Defect>>;

/// What is known of each folder of a site, by its index.
pub struct Listings {
    folders: Vec<Known>,
    /// One folder may serve several kinds.
    by_path: Memo<OsString, Names>,
}

#[derive(Default)]
struct Known {
    names: OnceLock<Names>,
    probes: AtomicU32,
}

impl Listings {
    pub fn new(count: usize) -> Self {
        Self { folders: (0..count).map(|_| Known::default()).collect(), by_path: Memo::default() }
    }

    /// The paths in a folder that `entry` may have, best first.
    pub fn paths(
        &self,
        index: usize,
        folder: &Path,
        entry: Entry,
        names: &[String],
        os: Os,
    ) -> Result<Vec<PathBuf>, Defect> {
        let known = &self.folders[index];
        let may_be_known = |name: &str| catalog::may_be_known(name.as_bytes());
        let list = || Arc::new(files::names(folder, may_be_known).map_err(Defect::from));
        let listing = || {
            known
                .names
                .get_or_init(|| self.by_path.get(folder.into(), list))
                .as_deref()
                .map_err(Defect::clone)
        };
        if entry.kind == Kind::Lib {
            let mut found: Vec<_> =
                listing()?.iter().filter_map(|name| Some((entry.parse(name, os)?, name))).collect();
            found.sort_by_key(|(parsed, _)| parsed.preference());
            return Ok(found.into_iter().map(|(_, name)| folder.join(name)).collect());
        }

        let is_worth_listing =
            known.probes.fetch_add(1, Ordering::Relaxed) >= PROBES_BEFORE_LISTING;
        let listed = is_worth_listing.then(listing).and_then(Result::ok);
        let may_exist = |name: &&String| {
            let first = name.split('/').next().unwrap_or(name);
            listed
                .is_none_or(|listed| listed.iter().any(|listed| listed.eq_ignore_ascii_case(first)))
        };
        Ok(names.iter().filter(may_exist).map(|name| files::join(folder, name)).collect())
    }
}
