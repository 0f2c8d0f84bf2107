//! What a project adds to a request. Options and variables beat it.

use std::path::PathBuf;

use cudascout_base::{Error, Result, System, Via, files, vars};

use super::{Asker, Given, Options, Settings};
use crate::project::{Lock, LockedPlatform, Project};

/// The folder of the project that an option or the variable names. Either may name its file.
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
    // Links are followed, so that a project has one home however its folder is reached.
    Ok(Some(files::real_or_same(folder)))
}

impl Settings {
    pub(super) fn follow(&mut self, project: Project, system: &System) -> Result<()> {
        let is_users = |variable, is_asked: bool| {
            system.text_var(variable).is_some() || self.asker == Asker::Command && is_asked
        };
        let users_cuda = is_users(vars::CUDA, !self.cuda.is_any());
        let users_needs = is_users(vars::NEED, !self.needs.is_empty());

        let is_elsewhere =
            self.pin.is_some() || system.is_cross() || self.cuda.excludes(&project.cuda);
        let is_overruled =
            |lock: &Lock| users_cuda && self.cuda.allows(Some(lock.cuda)) == Some(false);
        self.lock = match (!is_elsewhere).then(|| project.current_lock().transpose()).flatten() {
            Some(Ok(lock)) if is_overruled(&lock) => None,
            lock => lock.map(|lock| for_host(&project, &lock?, system)),
        };

        if !users_cuda {
            if self.cuda.excludes(&project.cuda) {
                let file = project.folder.join(Project::FILE);
                let (ours, theirs) = (&self.cuda, &project.cuda);
                let message =
                    format!("CUDA {ours} is required, but {} has {theirs}", file.display());
                return Err(Error::not_found(message)
                    .with_help("change it with `cudascout pin`".to_owned()));
            }
            self.cuda.intersect(&project.cuda);
        }
        if !users_needs {
            let os = system.target().os();
            self.needs.extend(project.needs.parts.iter().filter(|need| need.exists_on(os)));
            self.needs.sort_by_key(|need| need.key());
            self.needs.dedup();
        }
        // A fresh clone has no environment yet, and may well make it under `cudascout run`.
        if let Some(python) = project.python.clone().filter(|python| python.exists()) {
            let via = Via::Path(project.folder.join(Project::FILE));
            self.python.get_or_insert(Given { value: python, via });
        }
        self.project = Some(project);
        Ok(())
    }
}

fn for_host(project: &Project, lock: &Lock, system: &System) -> Result<LockedPlatform> {
    lock.platform(system.host()).cloned().ok_or_else(|| {
        Error::not_found(format!(
            "{} has no packages for {}",
            project.lock_file().display(),
            system.host()
        ))
        .with_help("add them: cudascout install".to_owned())
    })
}
