//! A *layer* is one folder of a toolkit that cudascout installed: either a set of wheels or a conda
//! prefix. An installed gcc is a layer too.
//!
//! A file counts as cudascout's only if its digest matches the layer's list. Any other file is the
//! user's, and is kept or moved to the `set-aside` folder, never deleted.

mod contents;
mod migration;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::{Context, Error, Result, System, files, storage};
use cudascout_engine::{ExactPackage, managed_layers};
use cudascout_home::host_compiler::ManagedGcc;
use cudascout_store::disk::{self, Partial};

use self::contents::Expected;
use crate::digest_cache::DigestCache;
use crate::fetcher::{Fetcher, lines_of};
use crate::set_aside::SetAside;
use crate::store::{Content, Manifest};
use crate::{gcc_programs, sealed};

/// The file in a layer (one folder of installed wheels or conda packages) that lists its packages,
/// one on each line.
const PACKAGES: &str = "cudascout-packages";
/// The folder in a toolkit that has a copy of the package list of each layer (subfolder of
/// installed packages), so that a layer can be restored even if its whole folder is deleted.
const LAYERS: &str = "cudascout-layers";

/// One folder of wheels or conda packages in an installed toolkit, or the folder of an installed
/// gcc.
pub struct Layer(pub PathBuf);

impl Layer {
    /// Returns the layers of an installed toolkit, including any whose folder has been deleted.
    pub fn all_in(toolkit: &Path) -> Vec<Self> {
        let mut all = managed_layers(toolkit);
        let recorded = files::versioned(&toolkit.join(LAYERS), "").into_iter();
        let recorded = recorded.map(|(record, _)| toolkit.join(files::name_of(&record)));
        all.extend(recorded.filter(|layer| !layer.exists()));
        all.into_iter().map(Self).collect()
    }

    /// Returns the files that are missing or changed, or the layer's own folder if that is missing.
    ///
    /// A changed header does not count unless it is empty, because people patch headers on purpose,
    /// for example for a newer glibc.
    pub fn damaged_files(&self, digest_cache: &DigestCache) -> Vec<PathBuf> {
        if !self.0.exists() {
            return vec![self.0.clone()];
        }
        let is_damaged = |name: &str, path: &Path, expected: &Expected| {
            let is_header = name.split('/').any(|part| part == "include");
            if is_header && path.metadata().is_ok_and(|file| file.len() > 0) {
                return false;
            }
            expected.matches_file(path, digest_cache) == Some(false)
        };
        let all = self
            .contents()
            .into_iter()
            .map(|(name, expected)| (files::join(&self.0, &name), name, expected));
        all.filter(|(path, name, expected)| is_damaged(name, path, expected))
            .map(|(path, ..)| path)
            .collect()
    }

    /// Downloads exactly these packages and fills the layer with them. The caller then renames the
    /// layer to `final_path`.
    pub(crate) fn fetch_and_fill(
        &self,
        fetcher: &Fetcher<'_>,
        packages: &[ExactPackage],
        final_path: &Path,
    ) -> Result<()> {
        self.fill(fetcher, packages, &fetcher.fetch(packages)?, final_path, &[])
    }

    /// Fills the layer with packages that are in the store. `final_path` is where the caller will
    /// move the layer, and `records` are the names and contents of further metadata files to write.
    pub(crate) fn fill(
        &self,
        fetcher: &Fetcher<'_>,
        packages: &[ExactPackage],
        manifests: &[Manifest],
        final_path: &Path,
        records: &[(&str, String)],
    ) -> Result<()> {
        let Fetcher { store, system, .. } = fetcher;
        // If several packages have a file at the same path, the last one wins, as in pip and conda.
        let all_files = BTreeMap::from_iter(manifests.iter().flat_map(|manifest| &manifest.files));
        let (mut expected, mut folders) = (BTreeMap::new(), HashSet::new());
        for (name, content) in all_files {
            let path = files::join(&self.0, name);
            if let Some(folder) =
                path.parent().filter(|folder| folders.insert(folder.to_path_buf()))
            {
                disk::create_folder(folder)?;
            }
            let placed = match content {
                Content::Link(target) => {
                    disk::link(target.as_ref(), &path).map(|()| Expected::Link(target.into()))
                }
                Content::File(file) => store
                    .place(file, &path, final_path)
                    .cannot("write", &path)
                    .map(Expected::Digest),
            };
            expected.insert(name.clone(), placed?);
        }

        disk::create_folder(&self.0)?;
        let mut generated = gcc_programs::add(system, &self.0, packages)?;
        let list = lines_of(packages);
        for (name, text) in records.iter().chain([&(PACKAGES, list)]) {
            disk::write(&self.0.join(name), text.as_bytes())?;
            generated.push((*name).to_owned());
        }
        for name in generated {
            let path = files::join(&self.0, &name);
            expected.insert(name, Expected::from_disk(&path).cannot("read", &path)?);
        }
        contents::write(&self.0, &expected)
    }

    /// Saves a copy of the layer's package list in its toolkit, unless one is there already. The
    /// layer must already be inside the toolkit's folder.
    pub(crate) fn record_in_toolkit(&self) -> Result<()> {
        let record = self.record_path();
        if record.exists() {
            return Ok(());
        }
        disk::create_folder(record.parent().unwrap_or(&record))?;
        sealed::write(&record, &lines_of(&self.packages()))
    }

    /// Restores the damaged files, leaves all others alone, and returns the restored paths. The
    /// caller must hold the lock on `staging`, a folder on the same file system.
    pub(crate) fn repair(
        &self,
        fetcher: &Fetcher<'_>,
        staging: &Path,
        set_aside: &mut SetAside,
    ) -> Result<Vec<PathBuf>> {
        let damaged = self.damaged_files(&fetcher.store.digest_cache);
        if damaged.is_empty() {
            return Ok(damaged);
        }
        // If the user has replaced a folder with a symlink, a repair would write outside the layer.
        let folders = damaged.iter().flat_map(|path| path.ancestors().skip(1));
        if let Some(link) =
            folders.filter(|folder| folder.starts_with(&self.0)).find(|folder| folder.is_symlink())
        {
            let message = format!(
                "{} is a link in place of a folder, so its files cannot be repaired",
                link.display()
            );
            return Err(Error::unsupported(message)
                .with_help("remove that link, and install again".to_owned()));
        }
        let partial = Partial::new_in(staging);
        let fresh = Self(partial.path().to_owned());
        fresh.fetch_and_fill(fetcher, &self.packages(), &self.0)?;
        if !self.0.exists() {
            return partial.publish(&self.0).map(|()| damaged);
        }

        let (mut expected, fresh_contents) = (self.contents(), fresh.contents());
        for path in &damaged {
            if path.symlink_metadata().is_ok_and(|file| file.len() > 0) {
                set_aside.take(path, staging)?;
            }
            let relative = path.strip_prefix(&self.0).unwrap_or(path);
            let name = relative.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            // The fresh copy may lack the file: pip and uv each write metadata files of their own,
            // and the layer may have been installed by the other.
            match fresh_contents.get(&name) {
                Some(restored) => {
                    disk::create_folder(path.parent().unwrap_or(path))?;
                    fs::rename(fresh.0.join(relative), path).cannot("write", path)?;
                    expected.insert(name, restored.clone());
                }
                None => _ = expected.remove(&name),
            }
        }
        if self.has_edited_list() {
            set_aside.take(&self.0.join(contents::FILE), staging)?;
        }
        contents::write(&self.0, &expected).map(|()| damaged)
    }

    /// Returns the digests of the files that cudascout put in the layer.
    pub(crate) fn digests(&self) -> impl Iterator<Item = Digest> + use<> {
        self.contents().into_values().filter_map(|expected| match expected {
            Expected::Digest(digest) => Some(digest),
            _ => None,
        })
    }

    /// Returns the files that the user may have added or edited: all that cannot be proved
    /// unchanged. Every file is read, since a cached digest could be stale.
    fn users_files(&self) -> Vec<PathBuf> {
        let (digest_cache, contents) = (DigestCache::empty(), self.contents());
        let expected = BTreeMap::from_iter(
            contents.iter().map(|(name, expected)| (files::join(&self.0, name), expected)),
        );
        let is_unchanged = |path: &PathBuf| match expected.get(path) {
            Some(expected) => expected.matches_file(path, &digest_cache) == Some(true),
            None if *path == self.0.join(contents::FILE) => !self.has_edited_list(),
            // Python regenerates bytecode files when it needs them.
            None => {
                path.extension().is_some_and(|extension| extension == "pyc")
                    && path.with_file_name("").ends_with("__pycache__")
            }
        };
        disk::walk(&self.0)
            .into_iter()
            .map(|(path, _)| path)
            .filter(|path| !is_unchanged(path))
            .collect()
    }

    fn contents(&self) -> BTreeMap<String, Expected> {
        contents::read(&self.0).unwrap_or_else(|| migration::contents(&self.0))
    }

    fn has_edited_list(&self) -> bool {
        sealed::read(&self.0.join(contents::FILE)).is_some_and(|(_, is_as_written)| !is_as_written)
    }

    fn packages(&self) -> Vec<ExactPackage> {
        let of_toolkit = sealed::read(&self.record_path()).map(|(list, _)| list);
        match of_toolkit.or_else(|| files::read_text(&self.0.join(PACKAGES))) {
            Some(list) => list.lines().map(|line| ExactPackage::parse(line.trim_end())).collect(),
            None => migration::wheels(&self.0),
        }
    }

    fn record_path(&self) -> PathBuf {
        self.0.with_file_name(LAYERS).join(files::name_of(&self.0))
    }
}

/// Returns the user's files in a toolkit, both inside and outside its layers. `is_record`
/// recognises further metadata files that are cudascout's.
pub(crate) fn users_files_in(toolkit: &Path, is_record: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let layers = Layer::all_in(toolkit);
    let is_metadata = |path: &Path| {
        let is_sealed = || sealed::read(path).is_some_and(|(_, is_as_written)| is_as_written);
        is_record(path) || path.parent() == Some(&toolkit.join(LAYERS)) && is_sealed()
    };
    let all_files = disk::walk(toolkit).into_iter().map(|(path, _)| path);
    let outside_layers = all_files.filter(|path| {
        !layers.iter().any(|layer| path.starts_with(&layer.0)) && !is_metadata(path)
    });
    layers.iter().flat_map(Layer::users_files).chain(outside_layers).collect()
}

/// Returns the digests of the files in every installed toolkit and gcc, except the toolkits in
/// `except`.
pub(crate) fn digests_in_use(system: &System, except: &[PathBuf]) -> Result<HashSet<Digest>> {
    let mut layers =
        Vec::from_iter(ManagedGcc::all(system).into_iter().map(|gcc| Layer(gcc.folder)));
    for folder in [storage::toolkits(system)?, storage::locked_toolkits(system)?] {
        let toolkits = files::names(&folder, |_| true)
            .unwrap_or_default()
            .into_iter()
            .map(|name| folder.join(name));
        layers.extend(
            toolkits
                .filter(|toolkit| !except.contains(toolkit))
                .flat_map(|toolkit| Layer::all_in(&toolkit)),
        );
    }
    Ok(layers.iter().flat_map(Layer::digests).collect())
}
