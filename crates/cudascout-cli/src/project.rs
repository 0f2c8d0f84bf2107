//! Finds the project file. Only the command searches the current directory; the libraries do not.

use std::path::PathBuf;

use cudascout_base::{System, files, vars};
use cudascout_engine::Project;

use crate::output::Output;

/// Returns the nearest folder, from the current one upwards, with a project file that the user or
/// root owns.
pub fn nearest(output: &Output) -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let has_trusted_file = |folder: &&std::path::Path| {
        let file = folder.join(Project::FILE);
        // Anyone can put a project file in /tmp, or a symlink there to one of the user's, so check
        // the owner of the entry itself.
        let Ok(entry) = file.symlink_metadata() else { return false };
        let is_trusted = files::is_owned_by_user(&entry) || files::is_owned_by_root(&entry);
        if !is_trusted {
            output.warn(format_args!(
                "{} belongs to another user, so it is ignored; to use it, name its folder with `--project`",
                file.display()
            ));
        }
        is_trusted
    };
    here.ancestors().find(has_trusted_file).map(Into::into)
}

/// Returns the project that the shell is set up for, unless the current folder belongs to it. A
/// shell that ran `cudascout env` keeps its project after a `cd`.
pub fn other_project_of_shell(system: &System) -> Option<PathBuf> {
    let shell_project = system.path_var(vars::PROJECT)?;
    if !system.has_var(vars::REQUEST) {
        return None;
    }
    let here = std::env::current_dir().ok()?;
    let current_project = here.ancestors().find(|folder| folder.join(Project::FILE).exists());
    (current_project != Some(&shell_project)).then_some(shell_project)
}
