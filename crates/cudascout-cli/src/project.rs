//! Finding the project file. Only the command looks in the current directory.

use std::path::PathBuf;

use cudascout_base::{Result, files, vars};
use cudascout_engine::prelude::*;
use cudascout_engine::{Project, Request};

use crate::output::Output;

/// The nearest folder, from the current one up, that has a project file of the user's own.
pub fn nearest(output: &Output) -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let has_own = |folder: &&std::path::Path| {
        let file = folder.join(Project::FILE);
        // Anyone can leave one in /tmp, or a link there to one of the user's.
        let Ok(entry) = file.symlink_metadata() else { return false };
        let is_own = files::is_users_own(&entry);
        if !is_own {
            output.warn(format_args!(
                "{} belongs to another user, and is passed over; --project follows it",
                file.display()
            ));
        }
        is_own
    };
    here.ancestors().find(has_own).map(Into::into)
}

/// A shell that `cudascout env` set up keeps to that project after a `cd` into another.
pub fn warn_if_hidden(request: &Request, output: &Output) -> Result<()> {
    let (system, here) = (request.machine()?, std::env::current_dir().unwrap_or_default());
    let is_other = |folder: &PathBuf| {
        here.join(Project::FILE).exists() && *folder != files::real_or_same(&here)
    };
    if let Some(folder) =
        request.project_folder()?.filter(|folder| system.has_var(vars::REQUEST) && is_other(folder))
    {
        output.warn(format_args!(
            "this shell follows the project in {}; for the one here, add `--project .`",
            folder.display()
        ));
    }
    Ok(())
}
