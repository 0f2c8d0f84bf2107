//! `cudascout uninstall`.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, System, storage};
use cudascout_store::disk;

use crate::fetcher::Fetcher;
use crate::layer::{Layer, digests_in_use, users_files_in};
use crate::release::parse_version;
use crate::set_aside::SetAside;
use crate::toolkit::ManagedToolkit;

/// Removes an installed toolkit. Returns the folder that it was in and, if it contained files of
/// the user's, the folder that they were moved to.
pub fn uninstall(system: &System, version: &str) -> Result<(PathBuf, Option<PathBuf>)> {
    let wanted = parse_version(version)?;
    let (fetcher, folder) = (Fetcher::new(system, &|_| {})?, storage::toolkits(system)?);
    let _lock = disk::lock_and_clean(&folder)?;
    let installed = ManagedToolkit::all_in(&folder);
    let versions = Vec::from_iter(installed.iter().map(|toolkit| toolkit.version.to_string()));
    let listed = if versions.is_empty() { "none".to_owned() } else { versions.join(", ") };
    let help =
        format!("installed: {listed}; the toolkits of projects are removed by `cudascout prune`");
    let matching = installed.iter().filter(|toolkit| toolkit.version.shares_prefix_with(&wanted));
    match Vec::from_iter(matching)[..] {
        [ManagedToolkit { root, .. }] => {
            let uninstalled = Layer::all_in(root).iter().flat_map(Layer::digests).collect();
            SetAside::during(system, |set_aside| {
                for file in users_files_in(root, &|_| false) {
                    set_aside.take(&file, &folder)?;
                }
                disk::remove_atomically(root)?;
                let unused =
                    fetcher.store.unused(&digests_in_use(system, &[])?, Some(&uninstalled));
                unused.iter().try_for_each(|file| disk::remove(file))?;
                Ok((root.clone(), set_aside.folder().map(Path::to_owned)))
            })
        }
        [] => {
            Err(Error::not_found(format!("cudascout has not installed CUDA {wanted}"))
                .with_help(help))
        }
        _ => Err(Error::invalid(format!("`{version}` names several toolkits")).with_help(help)),
    }
}
