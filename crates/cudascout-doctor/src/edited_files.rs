//! Keeping the user's files in a Python environment, which an installer would overwrite or delete.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Result, files};
use cudascout_engine::RecordedFile;
use cudascout_install::{SetAside, is_as_recorded};
use cudascout_store::disk;

use crate::machine::Machine;

/// The files of an environment that are not as their packages have them, with a copy of each.
pub struct EditedFiles {
    /// Each file, and its copy.
    kept: Vec<(PathBuf, PathBuf)>,
    set_aside: SetAside,
}

impl EditedFiles {
    /// Any package may be replaced as another's dependency, so all are read. NVIDIA's wheels share their folders, so a
    /// new one may also overwrite a file that the user has added there.
    pub fn keep(machine: &Machine) -> Result<Self> {
        // Two wheels may claim one file.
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
                && !records.iter().any(|record| is_as_recorded(&path, record) == Some(true))
            {
                kept.push((path.clone(), set_aside.copy(&path, &site)?));
            }
        }
        Ok(Self { kept, set_aside })
    }

    /// Once the installs are over: each file that they replaced, and its copy. The other copies are removed.
    pub fn replaced(mut self) -> Vec<(PathBuf, PathBuf)> {
        self.kept.retain(|(file, copy)| !self.set_aside.discard_if_same(copy, file));
        self.kept
    }
}

fn is_bytecode(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "pyc")
}
