//! The toolkit that a lock file describes. Projects that lock the same packages share one toolkit.

use std::path::{Path, PathBuf};

use cudascout_base::{Result, System, files, storage};
use cudascout_engine::{ExactPackage, Lock, LockedPlatform, Project, Toolkit};
use cudascout_home::host_compiler::ManagedGcc;
use cudascout_store::Digest;
use cudascout_store::disk::{self, Partial};

use crate::digest_cache::DigestCache;
use crate::fetcher::Fetcher;
use crate::installed::Installed;
use crate::layer::{self, Layer};
use crate::set_aside::SetAside;
use crate::{gcc, order, toolkit};

/// The folder, in a toolkit that was installed from a lock file, that records the projects that
/// installed it. Each file contains the path of one project.
pub const PROJECTS: &str = "cudascout-projects";

/// Returns the toolkit if it is installed and undamaged, along with any gcc that it needs. This
/// needs no write access to the data folder, so any user can call it.
pub fn find_intact(system: &System, project: &Project, locked: &LockedPlatform) -> Option<Toolkit> {
    let root = locked.toolkit(system).ok()?;
    let toolkit = toolkit::select(system, &root).ok()?;
    let mut layers = Vec::from_iter(layers_of(locked).map(|(name, _)| Layer(root.join(name))));
    if gcc::need_of(&toolkit, project.needs.gcc().is_some()).is_some() {
        layers.push(Layer(ManagedGcc::of(&locked.gcc, system).ok()??.folder));
    }
    let digest_cache = DigestCache::of_user(system);
    layers.iter().all(|layer| layer.damaged_files(&digest_cache).is_empty()).then_some(toolkit)
}

/// Installs or repairs the toolkit, and its gcc if that is needed.
pub fn install(
    fetcher: &Fetcher<'_>,
    project: &Project,
    lock: &Lock,
    locked: &LockedPlatform,
    set_aside: &mut SetAside,
) -> Result<Installed> {
    let system = fetcher.system;
    let (folder, root) = (storage::locked_toolkits(system)?, locked.toolkit(system)?);
    let _lock = disk::lock_and_clean(&folder)?;
    let (is_new, partial) = (!root.exists(), Partial::new_in(&folder));
    disk::create_folder(partial.path())?;

    let mut repaired = Vec::new();
    for layer in Layer::all_in(&root).iter().filter(|layer| layer.0.exists()) {
        repaired.extend(layer.repair(fetcher, &folder, set_aside)?);
    }
    let fill = |name: &str| match layers_of(locked).find(|(own, _)| *own == name) {
        Some((_, packages)) if !root.join(name).exists() => {
            Layer(partial.path().join(name)).fetch_and_fill(fetcher, packages, &root.join(name))
        }
        _ => Ok(()),
    };
    if is_new {
        (fetcher.on_progress)(&format!("setting up CUDA {}", lock.cuda));
    }
    toolkit::in_parallel(|| fill("1"), || fill("2"))?;

    let mut add_gcc = |root: &Path| {
        let need = gcc::need_of(&toolkit::select(system, root)?, project.needs.gcc().is_some());
        gcc::ensure(fetcher, need, lock.cuda.major(), Some(&locked.gcc), set_aside)
    };
    let wanted = order::wanted(&lock.needs.parts, lock.cuda, system.host().os())?;
    let gcc = if is_new {
        toolkit::check(system, partial.path(), &wanted)?;
        let gcc = add_gcc(partial.path())?;
        partial.publish(&root).map(|()| gcc)?
    } else {
        repaired.extend(toolkit::move_layers(partial.path(), &root)?);
        let help = format!("remove {}, and install again", root.display());
        toolkit::check(system, &root, &wanted).map_err(|error| error.with_help(help))?;
        add_gcc(&root)?
    };
    Layer::all_in(&root).iter().try_for_each(Layer::record_in_toolkit)?;
    Ok(Installed::new(toolkit::select(system, &root)?, is_new, repaired, gcc, set_aside))
}

fn layers_of(locked: &LockedPlatform) -> impl Iterator<Item = (&str, &[ExactPackage])> {
    [("1", &locked.wheels[..]), ("2", &locked.conda)]
        .into_iter()
        .filter(|(_, packages)| !packages.is_empty())
}

/// Records that `project` uses `toolkit`, so that `prune` keeps the toolkit while the project's
/// lock names it. A failure is ignored: a user who cannot write to the toolkit cannot prune it
/// either.
pub fn record_project(toolkit: &Path, project: &Path) {
    let file = toolkit.join(PROJECTS).join(Digest::default().text(project).hex());
    if !file.exists() {
        _ = disk::create_folder(&toolkit.join(PROJECTS))
            .and_then(|()| disk::write(&file, project.as_os_str().as_encoded_bytes()));
    }
}

/// Removes a toolkit if no project uses it. Its packages stay in the store. If the toolkit contains
/// files of the user's, it is kept, and those files are returned.
pub fn remove_if_unused(system: &System, toolkit: &Path) -> Result<Vec<PathBuf>> {
    let _lock = disk::lock_and_clean(&storage::locked_toolkits(system)?)?;
    if !is_unused(system, toolkit) {
        return Ok(Vec::new());
    }
    let users_files = users_files_in(toolkit);
    if users_files.is_empty() {
        disk::remove_atomically(toolkit)?;
    }
    Ok(users_files)
}

pub fn users_files_in(toolkit: &Path) -> Vec<PathBuf> {
    // A project's record is cudascout's own if it is named by the digest of its contents.
    let is_record = |path: &Path| {
        path.parent() == Some(&toolkit.join(PROJECTS))
            && files::read(path).is_ok_and(|project| {
                Digest::default().bytes(&project).hex() == files::name_of(path)
            })
    };
    layer::users_files_in(toolkit, &is_record)
}

/// Returns whether `toolkit` is a locked toolkit that no known project's lock file names. A project
/// is known if it installed the toolkit or has a home.
pub fn is_unused(system: &System, toolkit: &Path) -> bool {
    let uses_toolkit = |project: &Path| match Lock::read(&project.join(Lock::FILE)) {
        Ok(lock) => {
            let mut platforms = lock.iter().flat_map(|lock| &lock.platforms);
            platforms.any(|locked| locked.toolkit(system).is_ok_and(|root| root == toolkit))
        }
        Err(_) => true,
    };
    // If a project's record or lock cannot be read, assume that it still uses the toolkit.
    let record_is_live = |(file, _): (PathBuf, _)| {
        std::fs::read_to_string(file).map_or(true, |project| uses_toolkit(project.as_ref()))
    };
    let home_owners = storage::homes(system).map(|homes| cudascout_home::owners_of_homes(&homes));
    toolkit.join(PROJECTS).exists()
        && !disk::walk(&toolkit.join(PROJECTS)).into_iter().any(record_is_live)
        && !home_owners.unwrap_or_default().iter().any(|owner| uses_toolkit(owner))
}
