//! The output folder of a bundle. It is replaced only if that loses none of the user's files.

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Context, Error, Result, files};
use cudascout_inspect::BUNDLE_RECORD;
use cudascout_store::disk::{self, Staging};

use crate::licences;
use crate::options::BundleOptions;
use crate::record::Record;

/// A path that does not exist, is an empty folder, or holds an earlier bundle.
pub struct Destination(PathBuf);

impl Destination {
    pub fn new(options: &BundleOptions) -> Result<Self> {
        let destination = Self(files::real_or_same(&files::absolute(&options.folder)));
        destination.check()?;
        let is_within =
            |path: &&Path| files::real(path).is_ok_and(|real| real.starts_with(&destination.0));
        match options.files().find(is_within) {
            Some(input) => {
                Err(destination
                    .refusal(&format!("holds {}, which would be replaced", input.display())))
            }
            None if is_within(&Path::new(".")) => {
                Err(destination.refusal("holds the current folder, which would be replaced"))
            }
            None => Ok(destination),
        }
    }

    /// Calls `write` to fill a temporary folder, and then renames that folder to the destination.
    pub fn fill<T>(&self, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let staging = Staging::new_in(self.0.parent().unwrap_or(&self.0))?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        disk::create_folder(&new)?;
        let written = write(&new)?;
        // Copying takes a while, and someone may have saved a file here meanwhile.
        self.check()?;
        self.check_licences(&new)?;
        if self.0.exists() {
            fs::rename(&self.0, &old).cannot("replace", &self.0)?;
        }
        fs::rename(&new, &self.0)
            .inspect_err(|_| _ = fs::rename(&old, &self.0))
            .cannot("write", &self.0)?;
        Ok(written)
    }

    /// Fails if the destination has any file that its `bundle.json` does not list.
    fn check(&self) -> Result<()> {
        if self.0.symlink_metadata().is_ok_and(|entry| !entry.is_dir()) {
            return Err(self.refusal("is not a folder"));
        }
        files::names(&self.0, |_| false).cannot("read", &self.0)?;
        let record = self.record();
        let listed = record
            .iter()
            .flat_map(|record| record.files().map(String::as_str).chain([BUNDLE_RECORD]));
        let listed: Vec<_> = listed.map(|name| files::join(&self.0, name)).collect();
        let others = disk::walk(&self.0)
            .into_iter()
            .map(|(path, _)| path)
            .filter(|path| !listed.contains(path));
        others.min().map_or(Ok(()), |other| {
            Err(self.refusal(&format!(
                "has files that are not part of a bundle, such as {}",
                other.strip_prefix(&self.0).unwrap_or(&other).display()
            )))
        })
    }

    /// Fails if a licence in the earlier bundle was edited, since people add their own terms. If
    /// `bundle.json` has no digest for a licence, it is compared with the copy in `new`.
    fn check_licences(&self, new: &Path) -> Result<()> {
        let Some(record) = self.record() else { return Ok(()) };
        let is_edited = |path: &&String| {
            let original = record
                .license_digests
                .get(*path)
                .cloned()
                .or_else(|| licences::digest(&files::join(new, path)));
            licences::digest(&files::join(&self.0, path))
                .is_some_and(|found| Some(found) != original)
        };
        record.licenses.iter().find(is_edited).map_or(Ok(()), |path| {
            let message = format!(
                "{path} in {} may have been edited, and would be replaced",
                self.0.display()
            );
            Err(Error::invalid(message)
                .with_help("move that file out of the folder, or name another folder".to_owned()))
        })
    }

    fn record(&self) -> Option<Record> {
        serde_json::from_slice(&files::read(&self.0.join(BUNDLE_RECORD)).ok()?).ok()
    }

    fn refusal(&self, why: &str) -> Error {
        Error::invalid(format!("{} {why}", self.0.display())).with_help(
            "name a folder that is new or empty, or holds only an earlier bundle".to_owned(),
        )
    }
}
