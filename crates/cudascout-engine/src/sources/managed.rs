//! Finds *managed* toolkits: those that `cudascout install` installed.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, Source, System, Via, files, storage, vars};

use super::reads::Reads;
use super::{Search, SourceResults, conda, wheels};
use crate::packages::Packages;
use crate::site::Layout;

pub(super) const READS: Reads =
    Reads { live: &[vars::DIR, "XDG_DATA_HOME", "LOCALAPPDATA"], ..Reads::NOTHING };

pub fn find(search: &Search, found: &mut SourceResults) {
    let Ok(folder) = storage::toolkits(&search.system) else { return };
    for (toolkit, _) in files::versioned(&folder, "") {
        if let Some(layout) = layout_at(&search.system, &toolkit) {
            found.add(Source::Managed, &Via::Path(toolkit), layout);
        }
    }
}

/// Finds the toolkit that was installed from the project's lock file.
pub fn locked(search: &Search, found: &mut SourceResults) {
    let Some(Ok(root)) = locked_root(search) else { return };
    if let Some((layout, project)) =
        layout_at(&search.system, &root).zip(search.settings.project.as_ref())
    {
        found.add(Source::Managed, &Via::Path(project.lock_file()), layout);
    }
}

/// Returns the root of the toolkit that the project's lock file describes, or `None` if no lock
/// file applies. It is an error if the lock file is unusable or the toolkit is not installed.
pub fn locked_root(search: &Search) -> Option<Result<PathBuf>> {
    let (lock, project) = search.settings.lock.as_ref().zip(search.settings.project.as_ref())?;
    let root = lock.as_ref().map_err(Error::clone).and_then(|lock| lock.toolkit(&search.system));
    Some(root.and_then(|root| {
        if root.exists() {
            return Ok(root);
        }
        let message = format!("the toolkit of {} is not installed", project.lock_file().display());
        Err(Error::not_found(message).with_help("install it: cudascout install".to_owned()))
    }))
}

/// Returns the layout of the toolkit at `root`, if `cudascout install` installed it.
pub fn layout_at(system: &System, root: &Path) -> Option<Layout> {
    if !storage::is_toolkit(root) {
        return None;
    }
    let mut layers = layers(root);
    // Put conda layers first. CUDA 12's wheels have ptxas and a few headers, which must not
    // override those that come with conda's nvcc.
    layers.sort_by_key(|layer| !conda::is_environment(layer));
    let (mut whole, mut packages) = (Layout::empty(root), Vec::new());
    for layer in layers {
        let Some(layout) =
            conda::layout_at(system, &layer).or_else(|| wheels::layout(system, &layer, root))
        else {
            continue;
        };
        whole.trees.extend(layout.trees);
        whole.folders.extend(layout.folders);
        packages.push((layer, layout.packages));
    }
    (!packages.is_empty()).then(|| Layout { packages: Packages::Layers(packages), ..whole })
}

/// Returns the layers of an installed toolkit, oldest first. A layer is a numbered subfolder: each
/// install adds new ones, so that it never changes the files of an earlier install.
pub fn layers(toolkit: &Path) -> Vec<PathBuf> {
    files::versioned(toolkit, "").into_iter().rev().map(|(layer, _)| layer).collect()
}
