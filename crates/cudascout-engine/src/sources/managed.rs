//! The toolkits that `cudascout install` put in place.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, Source, System, Via, files, storage, vars};

use super::reads::Reads;
use super::{Leads, Search, conda, wheels};
use crate::packages::Packages;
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

pub fn locked(search: &Search, found: &mut Leads) {
    let Some(Ok(root)) = locked_root(search) else { return };
    if let Some((layout, project)) =
        around(&search.system, &root).zip(search.settings.project.as_ref())
    {
        found.add(Source::Managed, &Via::Path(project.lock_file()), layout);
    }
}

/// The toolkit that the project's lock holds the search to, or why there is none.
pub fn locked_root(search: &Search) -> Option<Result<PathBuf>> {
    let (lock, project) = search.settings.lock.as_ref().zip(search.settings.project.as_ref())?;
    let root = lock.as_ref().map_err(Error::clone).and_then(|lock| lock.toolkit(&search.system));
    Some(root.and_then(|root| match root.exists() {
        true => Ok(root),
        false => {
            let message =
                format!("the toolkit of {} is not installed", project.lock_file().display());
            Err(Error::not_found(message).with_help("install it: cudascout install".to_owned()))
        }
    }))
}

/// The toolkit in `root`, if that is a managed one.
pub fn around(system: &System, root: &Path) -> Option<Layout> {
    let mut layers = storage::is_toolkit(root).then(|| layers(root))?;
    // CUDA 12's wheels have ptxas and a few headers, which must not displace those of conda's nvcc.
    layers.sort_by_key(|layer| !conda::is_environment(layer));
    let (mut whole, mut packages) = (Layout::empty(root), Vec::new());
    for layer in layers {
        let Some(layout) =
            conda::around(system, &layer).or_else(|| wheels::layout(system, &layer, root))
        else {
            continue;
        };
        whole.trees.extend(layout.trees);
        whole.folders.extend(layout.folders);
        packages.push((layer, layout.packages));
    }
    (!packages.is_empty()).then(|| Layout { packages: Packages::Layers(packages), ..whole })
}

/// Each install adds numbered folders, so that none disturbs the files before it.
pub fn layers(toolkit: &Path) -> Vec<PathBuf> {
    files::versioned(toolkit, "").into_iter().rev().map(|(layer, _)| layer).collect()
}
