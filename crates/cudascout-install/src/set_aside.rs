//! Saving the user's files that a repair or a removal would otherwise destroy.

use std::fs;
use std::path::{Component, Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::{Context, Result, System, files, storage};
use cudascout_store::disk;

/// A numbered folder below `set-aside` in the data folder, where one command saves the user's
/// files. It is created when the first file is saved, and cudascout never removes it.
pub struct SetAside {
    all: PathBuf,
    folder: Option<PathBuf>,
}

impl SetAside {
    /// Returns an empty set. No folder is created yet.
    pub fn new(system: &System) -> Result<Self> {
        Ok(Self { all: storage::set_aside(system)?, folder: None })
    }

    /// Runs `work` with a new `SetAside`. If `work` fails after saving a file, the error says where
    /// the file is.
    pub fn during<T>(system: &System, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut set_aside = Self::new(system)?;
        work(&mut set_aside).map_err(|error| match set_aside.folder() {
            Some(folder) => error.prefixed_with(format_args!(
                "after some of your files were moved to {}",
                folder.display()
            )),
            None => error,
        })
    }

    /// Returns the folder, or `None` if no file has been saved.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Saves a copy of `file` under its path relative to `base`. Returns the copy's path.
    pub fn copy(&mut self, file: &Path, base: &Path) -> Result<PathBuf> {
        let kept = self.place_for(file, base)?;
        match file.read_link() {
            Ok(target) if !file.is_file() => disk::link(&target, &kept)?,
            _ => _ = fs::copy(file, &kept).cannot("write", &kept)?,
        }
        Ok(kept)
    }

    /// Removes a saved copy if its original still has the same contents. Returns whether it was
    /// removed.
    pub fn discard_if_same(&self, copy: &Path, original: &Path) -> bool {
        let is_same = Digest::of_file(original)
            .is_ok_and(|digest| Digest::of_file(copy).is_ok_and(|kept| kept == digest));
        let is_removed = is_same && fs::remove_file(copy).is_ok();
        _ = copy
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.all)
            .try_for_each(fs::remove_dir);
        is_removed
    }

    /// Saves `file` by moving it, under its path relative to `base`. The file must be in the data
    /// folder, so that it can be renamed.
    pub(crate) fn take(&mut self, file: &Path, base: &Path) -> Result<()> {
        let kept = self.place_for(file, base)?;
        fs::rename(file, &kept).cannot("write", &kept)
    }

    fn place_for(&mut self, file: &Path, base: &Path) -> Result<PathBuf> {
        let folder = match self.folder.clone() {
            Some(folder) => folder,
            None => self.new_folder()?,
        };
        // A file outside `base`, such as a wheel's script outside `site-packages`, keeps its whole
        // path.
        let relative = file.strip_prefix(base).unwrap_or(file).components();
        let kept = folder
            .join(PathBuf::from_iter(relative.filter(|part| matches!(part, Component::Normal(_)))));
        disk::create_folder(kept.parent().unwrap_or(&folder))?;
        self.folder = Some(folder);
        Ok(kept)
    }

    /// Creates the next numbered folder. `create_dir` fails if the folder exists, so two commands
    /// never get the same one.
    fn new_folder(&self) -> Result<PathBuf> {
        disk::create_folder(&self.all)?;
        let mut number =
            files::versioned(&self.all, "").first().map_or(0, |(_, last)| last.major());
        loop {
            number += 1;
            let folder = self.all.join(number.to_string());
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                made => return made.cannot("create", &folder).map(|()| folder),
            }
        }
    }
}
