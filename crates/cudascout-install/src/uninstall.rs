//! `cudascout uninstall`.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, System, storage};
use cudascout_store::disk;

use crate::fetcher::Fetcher;
use crate::layer::{Layer, digests_in_use, users_files_in};
use crate::release::parse_version;
use crate::set_aside::SetAside;
use crate::toolkit::Managed;

/// Removes an installed toolkit. Gives the folder that it was in, and the one that now has the
/// user's own files from it, if there were any.
pub fn uninstall(system: &System, version: &str) -> Result<(PathBuf, Option<PathBuf>)> {
    let wanted = parse_version(version)?;
    let (fetcher, folder) = (Fetcher::new(system, &|_| {})?, storage::toolkits(system)?);
    let _lock = disk::take_over(&folder)?;
    let installed = Managed::all_in(&folder);
    let versions = Vec::from_iter(installed.iter().map(|toolkit| toolkit.version.to_string()));
    let listed = if versions.is_empty() { "none".to_owned() } else { versions.join(", ") };
    let help =
        format!("installed: {listed}; the toolkits of projects are removed by `cudascout prune`");
    match Vec::from_iter(installed.iter().filter(|toolkit| toolkit.version.starts_like(&wanted)))[..]
    {
        [Managed { root, .. }] => {
            let given_up = Layer::all_in(root).iter().flat_map(Layer::digests).collect();
            SetAside::during(system, |set_aside| {
                for file in users_files_in(root, &|_| false) {
                    set_aside.take(&file, &folder)?;
                }
                disk::retire(root)?;
                let unused = fetcher.store.unused(&digests_in_use(system, &[])?, Some(&given_up));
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
