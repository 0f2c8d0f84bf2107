//! Applies a project file to a request. Options and environment variables take priority over the
//! file.

use std::path::PathBuf;

use cudascout_base::{Error, Result, System, Via, files, vars};

use super::{Given, Options, Requester, Settings};
use crate::project::{Lock, LockedPlatform, Project};

/// Returns the project folder that `--project` or `CUDASCOUT_PROJECT` names. Either may also name
/// the project file itself.
pub fn folder(options: &Options, system: &System) -> Result<Option<PathBuf>> {
    let path = match (&options.project, system.path_var(vars::PROJECT)) {
        (Some(path), _) => files::absolute(path),
        (None, Some(path)) if path.is_absolute() => path,
        (None, Some(path)) => {
            let message = format!("{} ({}) is a relative path", path.display(), vars::PROJECT);
            let help = "in .cargo/config.toml, write { value = \".\", relative = true }";
            return Err(Error::invalid(message).with_help(help.to_owned()));
        }
        (None, None) => return Ok(None),
    };
    let folder = path.parent().filter(|_| path.ends_with(Project::FILE)).unwrap_or(&path);
    // Resolve symlinks, so that a project gets the same generated `CUDA_HOME` by whichever path it
    // is reached.
    Ok(Some(files::real_or_same(folder)))
}

impl Settings {
    /// Adds the project's settings and lock file, except where the user has overridden them.
    pub(super) fn apply_project(&mut self, project: Project, system: &System) -> Result<()> {
        let is_set_by_user = |variable, has_option: bool| {
            system.text_var(variable).is_some()
                || self.requester == Requester::Command && has_option
        };
        let user_set_cuda = is_set_by_user(vars::CUDA, !self.cuda.is_any());
        let user_set_needs = is_set_by_user(vars::NEED, !self.needs.is_empty());

        let ignores_lock =
            self.pin.is_some() || system.is_cross() || self.cuda.excludes(&project.cuda);
        let is_overruled =
            |lock: &Lock| user_set_cuda && self.cuda.allows(Some(lock.cuda)) == Some(false);
        let lock = if ignores_lock { None } else { project.current_lock().transpose() };
        self.lock = match lock {
            Some(Ok(lock)) if is_overruled(&lock) => None,
            lock => lock.map(|lock| locked_packages_for_host(&project, &lock?, system)),
        };

        if !user_set_cuda {
            if self.cuda.excludes(&project.cuda) {
                let file = project.folder.join(Project::FILE);
                let (ours, theirs) = (&self.cuda, &project.cuda);
                let message =
                    format!("CUDA {ours} is required, but {} has {theirs}", file.display());
                return Err(Error::not_found(message)
                    .with_help("change the project's release with `cudascout pin`".to_owned()));
            }
            self.cuda.intersect(&project.cuda);
        }
        if !user_set_needs {
            let os = system.target().os();
            self.needs.extend(project.needs.parts.iter().filter(|need| need.exists_on(os)));
            self.needs.sort_by_key(|need| need.key());
            self.needs.dedup();
        }
        // A missing environment is not an error: a fresh clone has none yet, and may be creating it
        // under `cudascout run`.
        if let Some(python) = project.python.clone().filter(|python| python.exists()) {
            let via = Via::Path(project.folder.join(Project::FILE));
            self.python.get_or_insert(Given { value: python, via });
        }
        self.project = Some(project);
        Ok(())
    }
}

fn locked_packages_for_host(
    project: &Project,
    lock: &Lock,
    system: &System,
) -> Result<LockedPlatform> {
    lock.platform(system.host()).cloned().ok_or_else(|| {
        Error::not_found(format!(
            "{} has no packages for {}",
            project.lock_file().display(),
            system.host()
        ))
        .with_help("add them: cudascout install".to_owned())
    })
}
