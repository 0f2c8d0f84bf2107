//! Backs up the files that the user has edited in a Python environment, before `--fix` runs an
//! installer that could overwrite or delete them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Result, files};
use cudascout_engine::RecordedFile;
use cudascout_install::{SetAside, matches_wheel_record};
use cudascout_store::disk;

use crate::machine::Machine;

/// The files of an environment that differ from their package's `RECORD`, with a backup of each.
pub struct EditedFiles {
    /// Each edited file, and its backup.
    kept: Vec<(PathBuf, PathBuf)>,
    set_aside: SetAside,
}

impl EditedFiles {
    /// Backs up every edited file. All packages are checked, since an install may replace any of
    /// them as a dependency.
    ///
    /// Files that the user has added under `nvidia/` are backed up too: NVIDIA's wheels share that
    /// folder, so a new wheel may overwrite them.
    pub fn back_up(machine: &Machine) -> Result<Self> {
        // Two wheels may list the same file, so each path has a list of `RECORD` entries.
        let mut claims = BTreeMap::<PathBuf, (PathBuf, Vec<RecordedFile<'_>>)>::new();
        for site in machine.survey.site_packages() {
            let added = disk::walk(&site.join("nvidia"))
                .into_iter()
                .filter(|(path, file)| file.is_file() && !is_bytecode(path));
            claims.extend(added.map(|(path, _)| (path, (site.clone(), Vec::new()))));
        }
        for wheel in machine.distributions() {
            for file in wheel.files() {
                let path = files::absolute(&files::join(&wheel.site, file.path));
                claims.entry(path).or_insert_with(|| (wheel.site.clone(), Vec::new())).1.push(file);
            }
        }

        let (mut set_aside, mut kept) = (SetAside::new(&machine.system)?, Vec::new());
        for (path, (site, records)) in claims {
            let has_contents = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
            if has_contents
                && !is_bytecode(&path)
                && !path.ends_with("RECORD")
                && !records.iter().any(|record| matches_wheel_record(&path, record) == Some(true))
            {
                kept.push((path.clone(), set_aside.copy(&path, &site)?));
            }
        }
        Ok(Self { kept, set_aside })
    }

    /// Returns each file that the installs replaced or deleted, with its backup, and removes the
    /// other backups. Call it after the installs.
    pub fn replaced(mut self) -> Vec<(PathBuf, PathBuf)> {
        self.kept.retain(|(file, copy)| !self.set_aside.discard_if_same(copy, file));
        self.kept
    }
}

fn is_bytecode(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "pyc")
}
