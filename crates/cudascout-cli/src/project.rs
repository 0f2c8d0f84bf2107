//! Finding the project file. Only the command looks in the current directory.

use std::path::PathBuf;

use cudascout_base::{System, files, vars};
use cudascout_engine::Project;

use crate::output::Output;

/// The nearest folder, from the current one up, that has a project file of the user's own, or of root's.
pub fn nearest(output: &Output) -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let has_own = |folder: &&std::path::Path| {
        let file = folder.join(Project::FILE);
        // Anyone can leave one in /tmp, or a link there to one of the user's.
        let Ok(entry) = file.symlink_metadata() else { return false };
        let is_own = files::is_owned_by_user(&entry) || files::is_owned_by_root(&entry);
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

/// A shell that `cudascout env` set up keeps to its project after a `cd`. This is that project, if
/// the current folder is not of it.
pub fn left_behind(system: &System) -> Option<PathBuf> {
    let followed = system.path_var(vars::PROJECT).filter(|_| system.has_var(vars::REQUEST))?;
    let here = std::env::current_dir().ok()?;
    let own = here.ancestors().find(|folder| folder.join(Project::FILE).exists());
    (own != Some(&followed)).then_some(followed)
}
