//! The toolkits that `cudascout install` put in place.

use std::path::{Path, PathBuf};

use cudascout_base::{Source, System, Via, files, storage, vars};

use super::reads::Reads;
use super::{Leads, Search, wheels};
use crate::site::Layout;

pub(super) const READS: Reads =
    Reads { live: &[vars::DIR, "XDG_DATA_HOME", "LOCALAPPDATA"], ..Reads::NOTHING };

pub fn find(search: &Search, found: &mut Leads) {
    let Ok(folder) = storage::toolkits(&search.system) else { return };
    for (toolkit, _) in files::versioned(&folder, "") {
        if let Some(layout) = around(&search.system, &toolkit) {
            found.add(Source::Managed, &Via::Path(toolkit), layout);
        }
    }
}

/// The toolkit in `root`, if that is a managed one.
pub fn around(system: &System, root: &Path) -> Option<Layout> {
    storage::is_toolkit(root).then(|| wheels::layered(system, &layers(root), root))?
}

/// Each install adds a numbered folder of wheels, so that none disturbs the files before it.
pub fn layers(toolkit: &Path) -> Vec<PathBuf> {
    files::versioned(toolkit, "").into_iter().rev().map(|(layer, _)| layer).collect()
}
