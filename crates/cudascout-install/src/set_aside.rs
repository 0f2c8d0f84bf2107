//! Keeping the user's files that are in the way of a repair or a removal.

use std::fs;
use std::path::{Component, Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::{Context, Result, System, files, storage};
use cudascout_store::disk;

/// A new folder for such files, which cudascout never removes. It is made when it gets its first.
pub struct SetAside {
    all: PathBuf,
    folder: Option<PathBuf>,
}

impl SetAside {
    /// One that has no file yet.
    pub fn new(system: &System) -> Result<Self> {
        Ok(Self { all: storage::set_aside(system)?, folder: None })
    }

    /// Lends one to some work. If that fails after it has set a file aside, the error says where the file is.
    pub fn during<T>(system: &System, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut set_aside = Self::new(system)?;
        work(&mut set_aside).map_err(|error| match set_aside.folder() {
            Some(folder) => error.within(format_args!(
                "after some of your files were moved to {}",
                folder.display()
            )),
            None => error,
        })
    }

    /// The folder, if it has got a file.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Copies a file here, under the path that it has below `base`. Gives the copy.
    pub fn copy(&mut self, file: &Path, base: &Path) -> Result<PathBuf> {
        let kept = self.place_for(file, base)?;
        match file.read_link() {
            Ok(target) if !file.is_file() => disk::link(&target, &kept)?,
            _ => _ = fs::copy(file, &kept).cannot("write", &kept)?,
        }
        Ok(kept)
    }

    /// Removes a copy if its original still has the same contents, and gives whether it did.
    pub fn discard_if_same(&self, copy: &Path, original: &Path) -> bool {
        let is_same = Digest::of_file(original)
            .is_ok_and(|own| Digest::of_file(copy).is_ok_and(|kept| kept == own));
        let is_removed = is_same && fs::remove_file(copy).is_ok();
        _ = copy
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.all)
            .try_for_each(fs::remove_dir);
        is_removed
    }

    /// Moves a file of the data folder here, under the path that it has below `base`.
    pub(crate) fn take(&mut self, file: &Path, base: &Path) -> Result<()> {
        let kept = self.place_for(file, base)?;
        fs::rename(file, &kept).cannot("write", &kept)
    }

    fn place_for(&mut self, file: &Path, base: &Path) -> Result<PathBuf> {
        let folder = match self.folder.clone() {
            Some(folder) => folder,
            None => self.new_folder()?,
        };
        // A wheel's scripts lie outside its `site-packages`, and keep their whole path.
        let below = file.strip_prefix(base).unwrap_or(file).components();
        let kept = folder
            .join(PathBuf::from_iter(below.filter(|part| matches!(part, Component::Normal(_)))));
        disk::create_folder(kept.parent().unwrap_or(&folder))?;
        self.folder = Some(folder);
        Ok(kept)
    }

    /// Making a folder fails if it is there, so two commands never get the same one.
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
