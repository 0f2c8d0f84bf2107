//! Installing for a project: making its `cudascout.toml`, its lock file and its toolkit agree. The
//! project's files are written only after everything else has succeeded.

pub mod toolkit;

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, System, Version, vars};
use cudascout_engine::{Lock, LockedPlatform, Project, Request};

use crate::fetcher::{Fetcher, OnProgress};
use crate::installed::{InstallPlan, Installed};
use crate::layer::Layer;
use crate::locking::{self, Resolver, Update};
use crate::pin::ProjectEdit;
use crate::release::explain_failure;
use crate::set_aside::SetAside;
use crate::store::Store;
use crate::{lock_file, trust, wheels};

/// What an install may do with a project's lock file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LockMode {
    /// Create the lock file, or bring it up to date.
    #[default]
    Update,
    /// Create or update the lock file, and also try again to resolve each other platform for which
    /// it lacks packages.
    Complete,
    /// Install exactly the packages in the lock file, and fail if it is missing or out of date.
    Locked,
    /// Install exactly the packages in a lock file that the user may not have reviewed, as in a
    /// fresh clone. Only known CUDA packages and their dependencies are accepted.
    Untrusted,
}

/// A pending install for a project: its `cudascout.toml` after any edit, and the `cudascout.lock`
/// that matches it.
pub struct ProjectInstall<'a> {
    system: &'a System,
    project: Project,
    /// The change to make to `cudascout.toml`, if any.
    edit: Option<ProjectEdit>,
    /// The `cudascout.lock` that is on disk, before this install changes it.
    old: Option<Lock>,
    lock: Lock,
    unresolved: Vec<Error>,
    /// Whether the user edited the `need` list or asked for an update, so that the project's
    /// previous toolkit can be removed.
    replaces_toolkit: bool,
    is_untrusted: bool,
    on_progress: OnProgress<'a>,
}

impl<'a> ProjectInstall<'a> {
    /// Applies `edit` in memory, and resolves a new lock if the existing one no longer fits.
    /// `release` chooses the CUDA release if no lock decides it.
    pub fn new(
        system: &'a System,
        mut project: Project,
        edit: ProjectEdit,
        lock_mode: LockMode,
        update: &Update,
        release: &dyn Fn(&Project) -> Result<Version>,
        on_progress: OnProgress<'a>,
    ) -> Result<Self> {
        let needs = edit.applied_to(&project.needs)?;
        let edit = (needs != project.needs).then_some(edit);
        project.needs = needs;
        let old = Lock::read(&project.lock_file())?;
        let is_updating = !matches!(update, Update::Nothing);
        let is_completing = lock_mode == LockMode::Complete
            && old.as_ref().is_some_and(|lock| locking::incomplete_platform(lock).is_some());
        let (lock, unresolved) = match lock_error(&project, old.as_ref(), system) {
            Some(error) if matches!(lock_mode, LockMode::Locked | LockMode::Untrusted) => {
                return Err(error);
            }
            None if !is_updating && !is_completing => {
                (old.clone().expect("a lock that fits is there"), Vec::new())
            }
            _ if system.is_on(vars::OFFLINE) => {
                return Err(Error::unsupported(format!(
                    "{} has to be created or updated, and offline mode forbids using the network",
                    Lock::FILE
                )));
            }
            _ => {
                let old = old.as_ref().filter(|lock| project.allows(lock));
                let version = match old.filter(|_| !update.includes_release()) {
                    Some(lock) => lock.cuda,
                    None => release(&project)?,
                };
                let resolver = Resolver { system, needs: &project.needs, old, update, on_progress };
                resolver.resolve(version).map_err(|error| explain_failure(error, version))?
            }
        };
        let (replaces_toolkit, is_untrusted) =
            (edit.is_some() || is_updating, lock_mode == LockMode::Untrusted);
        Ok(Self {
            system,
            project,
            edit,
            old,
            lock,
            unresolved,
            replaces_toolkit,
            is_untrusted,
            on_progress,
        })
    }

    pub fn install(self) -> Result<Installed> {
        let (system, locked) = (self.system, self.locked()?);
        let mut installed = match toolkit::find_intact(system, &self.project, locked) {
            Some(toolkit) => Installed::unchanged(toolkit),
            None => SetAside::during(system, |set_aside| {
                toolkit::install(&self.fetcher()?, &self.project, &self.lock, locked, set_aside)
            })?,
        };
        // The lock file is written before the project is recorded in the toolkit. Otherwise a
        // `prune` in between would find a project whose lock does not name the toolkit, and remove
        // it.
        installed.written = self.write()?;
        toolkit::record_project(&locked.toolkit(system)?, &self.project.folder);
        let replaced = match &self.old {
            Some(old) if self.replaces_toolkit => old.platform(system.host()),
            _ => None,
        };
        if let Some(old) = replaced.filter(|old| *old != locked) {
            // A failure is ignored: the project works, and `prune` can remove the old toolkit
            // later.
            installed.left_behind =
                toolkit::remove_if_unused(system, &old.toolkit(system)?).unwrap_or_default();
        }
        Ok(Installed { unresolved: self.unresolved, ..installed })
    }

    pub fn dry_run(self) -> Result<InstallPlan> {
        let (locked, store) = (self.locked()?, Store::new(self.system)?);
        let root = locked.toolkit(self.system)?;
        let damaged = Layer::all_in(&root)
            .iter()
            .flat_map(|layer| layer.damaged_files(&store.digest_cache))
            .collect();
        let mut missing = if root.exists() {
            Vec::new()
        } else {
            [trust::without_python_libraries(&locked.wheels), locked.conda.clone()].concat()
        };
        missing.extend(self.project.needs.gcc().iter().flat_map(|_| locked.gcc.clone()));
        missing.retain(|package| store.package(&package.to_string()).is_none());
        let packages =
            missing.iter().map(|package| format!("{} {}", package.name, package.version)).collect();
        Ok(InstallPlan {
            damaged,
            written: self.files_to_write(),
            unresolved: self.unresolved,
            ..InstallPlan::new(self.lock.cuda, packages)
        })
    }

    /// Downloads the locked packages into the store. The lock's gcc is included, since the machine
    /// that will install them may need it.
    pub fn download(self) -> Result<InstallPlan> {
        let (fetcher, LockedPlatform { wheels, conda, gcc, .. }) =
            (self.fetcher()?, self.locked()?);
        crate::toolkit::in_parallel(
            || fetcher.fetch(wheels),
            || fetcher.fetch(conda).and_then(|_| fetcher.fetch(gcc)),
        )?;
        let all = [trust::without_python_libraries(wheels), conda.clone(), gcc.clone()].concat();
        let packages =
            all.iter().map(|package| format!("{} {}", package.name, package.version)).collect();
        drop(fetcher);
        Ok(InstallPlan { packages, ..self.write_only()? })
    }

    /// Writes the project's files, and installs nothing.
    pub fn write_only(self) -> Result<InstallPlan> {
        Ok(InstallPlan {
            written: self.write()?,
            unresolved: self.unresolved,
            ..InstallPlan::new(self.lock.cuda, Vec::new())
        })
    }

    fn fetcher(&self) -> Result<Fetcher<'a>> {
        let mut fetcher = Fetcher::new(self.system, self.on_progress)?;
        fetcher.is_untrusted = self.is_untrusted;
        Ok(fetcher)
    }

    /// Returns the locked packages for this machine's platform.
    fn locked(&self) -> Result<&LockedPlatform> {
        let (file, cuda) = (self.project.lock_file(), self.lock.cuda);
        let locked = self
            .lock
            .platform(self.system.host())
            .ok_or_else(|| lacks_platform(&file, self.system.host()))?;
        match wheels::version_of(&locked.wheels).filter(|actual| !actual.shares_prefix_with(&cuda))
        {
            Some(actual) => Err(Error::invalid(format!(
                "{} says CUDA {cuda}, but has the packages of {actual}",
                file.display()
            ))
            .with_help(Lock::UNREADABLE_HELP.to_owned())),
            None => Ok(locked),
        }
    }

    fn files_to_write(&self) -> Vec<PathBuf> {
        let file = self.edit.as_ref().map(|_| self.project.folder.join(Project::FILE));
        let lock = (self.old.as_ref() != Some(&self.lock)).then(|| self.project.lock_file());
        file.into_iter().chain(lock).collect()
    }

    fn write(&self) -> Result<Vec<PathBuf>> {
        if let Some(edit) = &self.edit {
            edit.write(&self.project.folder, self.system)?;
        }
        if self.old.as_ref() != Some(&self.lock) {
            lock_file::write(&self.project.lock_file(), &self.lock)?;
        }
        Ok(self.files_to_write())
    }
}

/// Checks, without using the network, that the project's lock file matches its `cudascout.toml`,
/// and has all the packages for this machine and for every platform that it lists. Returns the lock
/// file's path.
pub fn check_lock(request: &Request) -> Result<PathBuf> {
    let (system, folder) =
        (request.machine()?, request.project_folder()?.ok_or_else(|| no_project("a lock"))?);
    let project = Project::read(&folder, &system)?;
    let (file, lock) = (project.lock_file(), Lock::read(&project.lock_file())?);
    let other_platform_error =
        || Some(lacks_platform(&file, locking::incomplete_platform(lock.as_ref()?)?));
    match lock_error(&project, lock.as_ref(), &system).or_else(other_platform_error) {
        Some(error) => {
            Err(error.with_help("run `cudascout lock`, and commit the lock file".to_owned()))
        }
        None => Ok(file),
    }
}

/// Returns why the lock cannot be installed unchanged on this machine, or `None` if it can.
fn lock_error(project: &Project, lock: Option<&Lock>, system: &System) -> Option<Error> {
    let file = project.lock_file();
    let error = match lock
        .map(|lock| project.check(lock).map(|()| locking::is_complete_for(lock, system.host())))
    {
        None => Error::not_found(format!("{} does not exist", file.display())),
        Some(Err(error)) => error,
        Some(Ok(false)) => lacks_platform(&file, system.host()),
        Some(Ok(true)) => return None,
    };
    Some(
        error.with_help(
            "run `cudascout install` without --locked, and commit the lock file".to_owned(),
        ),
    )
}

fn lacks_platform(file: &Path, platform: cudascout_base::Platform) -> Error {
    Error::not_found(format!(
        "{} has no packages for {platform}, or not all that it needs",
        file.display()
    ))
}

/// Returns the error for a command or option, `what`, that was used outside a project.
pub fn no_project(what: &str) -> Error {
    Error::not_found(format!("{what} needs a project, and no {} was found", Project::FILE))
        .with_help("make one here: cudascout pin".to_owned())
}
