//! Finds the catalog's files in a folder. It checks single names at first and lists the folder
//! later, so that both one look-up and hundreds are cheap.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use cudascout_base::{Defect, Memo, Os, files};
use cudascout_catalog::{self as catalog, Entry, Kind};

/// How many look-ups in a folder check single names before the folder is listed. Checking a few
/// names is cheaper than a listing, but checking many is not.
const PROBES_BEFORE_LISTING: u32 = 6;

type Names = Arc<Result<Vec<String>, Defect>>;

/// The cached directory listings of one installation's folders, such as `lib64` and `include`, in
/// the order in which they are searched.
pub struct Listings {
    folders: Vec<FolderState>,
    /// The listings by path, so that a folder which appears for several kinds of file is listed
    /// once.
    by_path: Memo<OsString, Names>,
}

#[derive(Default)]
struct FolderState {
    names: OnceLock<Names>,
    probes: AtomicU32,
}

impl Listings {
    pub fn new(count: usize) -> Self {
        Self {
            folders: (0..count).map(|_| FolderState::default()).collect(),
            by_path: Memo::default(),
        }
    }

    /// Returns the paths in `folder` where `entry` may be, best first. They may not all exist.
    pub fn paths(
        &self,
        index: usize,
        folder: &Path,
        entry: Entry,
        names: &[String],
        os: Os,
    ) -> Result<Vec<PathBuf>, Defect> {
        let state = &self.folders[index];
        let may_be_known = |name: &str| catalog::may_be_known(name.as_bytes());
        let list = || Arc::new(files::names(folder, may_be_known).map_err(Defect::from));
        let listing = || {
            state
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
            state.probes.fetch_add(1, Ordering::Relaxed) >= PROBES_BEFORE_LISTING;
        let listed = if is_worth_listing { listing().ok() } else { None };
        let may_exist = |name: &&String| {
            let first = name.split('/').next().unwrap_or(name);
            listed
                .is_none_or(|listed| listed.iter().any(|listed| listed.eq_ignore_ascii_case(first)))
        };
        Ok(names.iter().filter(may_exist).map(|name| files::join(folder, name)).collect())
    }
}
