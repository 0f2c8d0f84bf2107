//! One folder of a managed toolkit: some wheels, or a conda prefix. A managed host compiler is one too.
//!
//! A file in it is ours only if its contents say so. Anything else is the user's, and is kept or set aside.

mod contents;
mod earlier;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::{Context, Error, Result, System, files, storage};
use cudascout_engine::{ExactPackage, managed_layers};
use cudascout_home::host_compiler::ManagedGcc;
use cudascout_store::disk::{self, Partial};

use self::contents::Expected;
use crate::fetcher::{Fetcher, lines_of};
use crate::set_aside::SetAside;
use crate::stamps::Stamps;
use crate::store::{Content, Manifest};
use crate::{gcc_programs, sealed};

/// The packages, one to a line.
const PACKAGES: &str = "cudascout-packages";
/// In a toolkit: a copy of that list for each layer, so that a layer which is deleted whole can be made again.
const LAYERS: &str = "cudascout-layers";

/// A folder of a managed toolkit, or a managed host compiler.
pub struct Layer(pub PathBuf);

impl Layer {
    /// The layers of a managed toolkit, with any that it should have and has lost.
    pub fn all_in(toolkit: &Path) -> Vec<Self> {
        let mut all = managed_layers(toolkit);
        let recorded = files::versioned(&toolkit.join(LAYERS), "").into_iter();
        let recorded = recorded.map(|(record, _)| toolkit.join(files::name_of(&record)));
        all.extend(recorded.filter(|layer| !layer.exists()));
        all.into_iter().map(Self).collect()
    }

    /// The files that are gone or changed, or the layer itself if that is gone. A header that has changed was
    /// patched, as people do for a newer glibc, and is no damage unless it is empty.
    pub fn damaged_files(&self, stamps: &Stamps) -> Vec<PathBuf> {
        if !self.0.exists() {
            return vec![self.0.clone()];
        }
        let is_damaged = |name: &str, path: &Path, expected: &Expected| match name
            .split('/')
            .any(|part| part == "include")
        {
            true if path.metadata().is_ok_and(|file| file.len() > 0) => false,
            _ => expected.is_met_at(path, stamps) == Some(false),
        };
        let all = self
            .contents()
            .into_iter()
            .map(|(name, expected)| (files::join(&self.0, &name), name, expected));
        all.filter(|(path, name, expected)| is_damaged(name, path, expected))
            .map(|(path, ..)| path)
            .collect()
    }

    /// Fetches these very packages, and fills it with them. It will be renamed to `final_path`.
    pub(crate) fn fetch_and_fill(
        &self,
        fetcher: &Fetcher<'_>,
        packages: &[ExactPackage],
        final_path: &Path,
    ) -> Result<()> {
        self.fill(fetcher, packages, &fetcher.fetch(packages)?, final_path, &[])
    }

    /// Fills it with packages that are in the store. `records` are more files of ours, by name.
    pub(crate) fn fill(
        &self,
        fetcher: &Fetcher<'_>,
        packages: &[ExactPackage],
        manifests: &[Manifest],
        final_path: &Path,
        records: &[(&str, String)],
    ) -> Result<()> {
        let Fetcher { store, system, .. } = fetcher;
        // As for the installers, the last package that has a file decides it.
        let all = BTreeMap::from_iter(manifests.iter().flat_map(|manifest| &manifest.files));
        let (mut expected, mut folders) = (BTreeMap::new(), HashSet::new());
        for (name, content) in all {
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
        let mut own = gcc_programs::add(system, &self.0, packages)?;
        let list = lines_of(packages);
        for (name, text) in records.iter().chain([&(PACKAGES, list)]) {
            disk::write(&self.0.join(name), text.as_bytes())?;
            own.push((*name).to_owned());
        }
        for name in own {
            let path = files::join(&self.0, &name);
            expected.insert(name, Expected::as_found_at(&path).cannot("read", &path)?);
        }
        contents::write(&self.0, &expected)
    }

    /// Lets its toolkit remember it, once it is in its final place or the toolkit's own partial folder.
    pub(crate) fn record_in_toolkit(&self) -> Result<()> {
        let record = self.record_path();
        if record.exists() {
            return Ok(());
        }
        disk::create_folder(record.parent().unwrap_or(&record))?;
        sealed::write(&record, &lines_of(&self.packages()))
    }

    /// Puts back the damaged files alone, and gives those. The caller holds the lock on `staging`, which is
    /// on the same disk.
    pub(crate) fn repair(
        &self,
        fetcher: &Fetcher<'_>,
        staging: &Path,
        set_aside: &mut SetAside,
    ) -> Result<Vec<PathBuf>> {
        let damaged = self.damaged_files(&fetcher.store.stamps);
        if damaged.is_empty() {
            return Ok(damaged);
        }
        // What is behind such a link is not in the layer.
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
        let partial = Partial::within(staging);
        let fresh = Self(partial.path().to_owned());
        fresh.fetch_and_fill(fetcher, &self.packages(), &self.0)?;
        if !self.0.exists() {
            return partial.publish(&self.0).map(|()| damaged);
        }

        let (mut expected, sound) = (self.contents(), fresh.contents());
        for path in &damaged {
            if path.symlink_metadata().is_ok_and(|file| file.len() > 0) {
                set_aside.take(path, staging)?;
            }
            let below = path.strip_prefix(&self.0).unwrap_or(path);
            let name = below.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            // The packages may have come by another installer, which writes other files of its own.
            match sound.get(&name) {
                Some(now) => {
                    disk::create_folder(path.parent().unwrap_or(path))?;
                    fs::rename(fresh.0.join(below), path).cannot("write", path)?;
                    expected.insert(name, now.clone());
                }
                None => _ = expected.remove(&name),
            }
        }
        if self.has_edited_list() {
            set_aside.take(&self.0.join(contents::FILE), staging)?;
        }
        contents::write(&self.0, &expected).map(|()| damaged)
    }

    /// The digests of the files that it was given.
    pub(crate) fn digests(&self) -> impl Iterator<Item = Digest> + use<> {
        self.contents().into_values().filter_map(|expected| match expected {
            Expected::Digest(digest) => Some(digest),
            _ => None,
        })
    }

    /// The files that cannot be proved to be as cudascout put them there. Every file is read.
    fn users_files(&self) -> Vec<PathBuf> {
        let (stamps, contents) = (Stamps::none(), self.contents());
        let expected = BTreeMap::from_iter(
            contents.iter().map(|(name, expected)| (files::join(&self.0, name), expected)),
        );
        let is_ours = |path: &PathBuf| match expected.get(path) {
            Some(expected) => expected.is_met_at(path, &stamps) == Some(true),
            None if *path == self.0.join(contents::FILE) => !self.has_edited_list(),
            // Python makes these anew when it needs them.
            None => {
                path.extension().is_some_and(|end| end == "pyc")
                    && path.with_file_name("").ends_with("__pycache__")
            }
        };
        disk::walk(&self.0)
            .into_iter()
            .map(|(path, _)| path)
            .filter(|path| !is_ours(path))
            .collect()
    }

    fn contents(&self) -> BTreeMap<String, Expected> {
        contents::read(&self.0).unwrap_or_else(|| earlier::contents(&self.0))
    }

    fn has_edited_list(&self) -> bool {
        sealed::read(&self.0.join(contents::FILE)).is_some_and(|(_, is_as_written)| !is_as_written)
    }

    fn packages(&self) -> Vec<ExactPackage> {
        let of_toolkit = sealed::read(&self.record_path()).map(|(list, _)| list);
        match of_toolkit.or_else(|| files::read_text(&self.0.join(PACKAGES))) {
            Some(list) => list.lines().map(|line| ExactPackage::parse(line.trim_end())).collect(),
            None => earlier::wheels(&self.0),
        }
    }

    fn record_path(&self) -> PathBuf {
        self.0.with_file_name(LAYERS).join(files::name_of(&self.0))
    }
}

/// The user's files in a toolkit, in its layers and beside them. `is_record` knows further files of ours.
pub(crate) fn users_files_in(toolkit: &Path, is_record: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let layers = Layer::all_in(toolkit);
    let is_ours = |path: &Path| {
        let is_sealed = || sealed::read(path).is_some_and(|(_, is_as_written)| is_as_written);
        is_record(path) || path.parent() == Some(&toolkit.join(LAYERS)) && is_sealed()
    };
    let all = disk::walk(toolkit).into_iter().map(|(path, _)| path);
    let beside =
        all.filter(|path| !layers.iter().any(|layer| path.starts_with(&layer.0)) && !is_ours(path));
    layers.iter().flat_map(Layer::users_files).chain(beside).collect()
}

/// The digests of the files in every managed toolkit and host compiler, less those in `except`.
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
