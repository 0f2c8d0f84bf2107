//! One folder that an installer filled: wheels, or a conda prefix.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Result, System, files, storage};
use cudascout_engine::prelude::*;
use cudascout_engine::{ExactPackage, WheelRecord, managed_layers};
use cudascout_store::disk::{self, Partial};

use crate::{conda, gcc_programs, wheels};

/// Each file's size and path, one to a line. A link has `-` for its size.
const FILES: &str = "cudascout-files";
/// The packages, one to a line.
const PACKAGES: &str = "cudascout-packages";

/// A folder of a managed toolkit, or a managed host compiler.
pub struct Layer(pub PathBuf);

impl Layer {
    /// The layers of a managed toolkit.
    pub fn all_in(toolkit: &Path) -> Vec<Self> {
        managed_layers(toolkit).into_iter().map(Self).collect()
    }

    /// The files that are gone, or no longer of the size that they were installed with. A header
    /// of another size was patched, as people do for a newer glibc, and is no damage.
    pub fn damaged_files(&self) -> Vec<PathBuf> {
        let is_patched = |path: &PathBuf| {
            path.iter().any(|name| name == "include")
                && path.metadata().is_ok_and(|file| file.len() > 0)
        };
        self.changed_files().filter(|path| !is_patched(path)).collect()
    }

    /// The files that cudascout did not put there, or that were changed since.
    pub(crate) fn users_files(&self) -> Vec<PathBuf> {
        let ours: HashSet<_> = self.files().into_iter().map(|(path, _)| path).collect();
        let is_record = |name: &str| {
            name.starts_with("cudascout-")
                || name.ends_with(".dist-info")
                || name == "__pycache__"
                || name == ".lock"
        };
        let is_installers = |path: &Path| {
            path.strip_prefix(&self.0)
                .is_ok_and(|below| below.ancestors().map(files::name_of).any(is_record))
        };
        let all = disk::walk(&self.0).into_iter().map(|(path, _)| path);
        let added = all.filter(|path| !ours.contains(path) && !is_installers(path));
        added.chain(self.changed_files().filter(|path| path.exists())).collect()
    }

    fn changed_files(&self) -> impl Iterator<Item = PathBuf> {
        let is_intact = |path: &Path, size: Option<u64>| {
            path.symlink_metadata().is_ok_and(|file| size.is_none_or(|size| size == file.len()))
        };
        self.files()
            .into_iter()
            .filter(move |(path, size)| !is_intact(path, *size))
            .map(|(path, _)| path)
    }

    /// Fills it with these very packages. It will be renamed to `final_path`.
    pub(crate) fn fill(
        &self,
        system: &System,
        packages: &[ExactPackage],
        final_path: &Path,
    ) -> Result<()> {
        match packages.iter().any(ExactPackage::is_conda) {
            true => conda::install(system, &self.0, final_path, packages)?,
            false => wheels::install_exactly(system, &self.0, packages)?,
        }
        gcc_programs::add(system, &self.0, packages)?;
        self.list_packages(packages)
    }

    /// Notes what is in it now, to tell damage by later.
    fn list_files(&self) -> Result<()> {
        let line = |(path, file): (PathBuf, fs::Metadata)| {
            // The installers' records tell of one run, and another would write them differently.
            let is_record = |name: &str| name == "conda-meta" || name.ends_with(".dist-info");
            let is_sized = file.is_file()
                && !path.ancestors().skip(1).take(2).map(files::name_of).any(is_record);
            let size = if is_sized { file.len().to_string() } else { "-".to_owned() };
            Some(format!("{size} {}\n", path.strip_prefix(&self.0).ok()?.to_str()?))
        };
        let mut lines: Vec<_> = disk::walk(&self.0).into_iter().filter_map(line).collect();
        lines.sort();
        disk::write(&self.0.join(FILES), lines.concat().as_bytes())
    }

    /// Fetches its packages again, and puts back the damaged files alone. Gives those. The caller
    /// holds the lock on `workshop`, which is on the same disk.
    pub(crate) fn repair(&self, system: &System, workshop: &Path) -> Result<Vec<PathBuf>> {
        let damaged = self.damaged_files();
        if damaged.is_empty() {
            return Ok(damaged);
        }
        let partial = Partial::within(workshop);
        let fresh = Self(partial.path().join("1"));
        disk::create_folder(partial.path())?;
        fresh.fill(system, &self.packages(), &self.0)?;
        let changed =
            damaged.iter().filter(|path| path.metadata().is_ok_and(|file| file.len() > 0));
        set_aside(system, workshop, &Vec::from_iter(changed.cloned()))?;
        for path in &damaged {
            let sound = fresh.0.join(path.strip_prefix(&self.0).unwrap_or(path));
            disk::create_folder(path.parent().unwrap_or(path))?;
            match sound.symlink_metadata() {
                Ok(_) => fs::rename(sound, path).cannot("write", path)?,
                // This is uv's or pip's own file, and the other one is doing the repair. An empty
                // file keeps it from counting as missing.
                Err(_) => disk::write(path, b"")?,
            }
        }
        Ok(damaged)
    }

    /// Each file that was installed, with its size if that is fixed.
    fn files(&self) -> Vec<(PathBuf, Option<u64>)> {
        let Some(list) = files::read_text(&self.0.join(FILES)) else {
            return self.recorded_files();
        };
        let listed = list.lines().filter_map(|line| line.split_once(' '));
        listed.map(|(size, path)| (self.0.join(path), size.parse().ok())).collect()
    }

    /// Release 0.1.0 kept no list, but its wheels did.
    fn recorded_files(&self) -> Vec<(PathBuf, Option<u64>)> {
        let of_wheel = |name: String| {
            let record = WheelRecord::read(&self.0.join(name));
            let files =
                record.files().filter(|file| file.size.is_some() && !file.path.starts_with(".."));
            Vec::from_iter(files.map(|file| (files::join(&self.0, file.path), file.size)))
        };
        self.wheel_records().into_iter().flat_map(of_wheel).collect()
    }

    fn wheel_records(&self) -> Vec<String> {
        files::names(&self.0, |name| name.ends_with(".dist-info")).unwrap_or_default()
    }

    fn packages(&self) -> Vec<ExactPackage> {
        match files::read_text(&self.0.join(PACKAGES)) {
            Some(list) => list.lines().map(|line| ExactPackage::parse(line.trim_end())).collect(),
            None => self.wheels(),
        }
    }

    /// The wheels in it, by the names of their records.
    fn wheels(&self) -> Vec<ExactPackage> {
        let wheel = |record: &String| {
            ExactPackage::parse(&record.trim_end_matches(".dist-info").replacen('-', " ", 1))
        };
        self.wheel_records().iter().map(wheel).collect()
    }

    /// Notes the wheels that an installer chose, and their files.
    pub(crate) fn list_wheels(&self) -> Result<()> {
        self.list_packages(&self.wheels())
    }

    fn list_packages(&self, packages: &[ExactPackage]) -> Result<()> {
        let list = String::from_iter(packages.iter().map(|package| format!("{package}\n")));
        disk::write(&self.0.join(PACKAGES), list.as_bytes())?;
        self.list_files()
    }
}

/// Moves files from below `base` to a new folder that cudascout never removes, and gives that.
pub(crate) fn set_aside(
    system: &System,
    base: &Path,
    files: &[PathBuf],
) -> Result<Option<PathBuf>> {
    let all = storage::set_aside(system)?;
    let last = files::versioned(&all, "").first().map_or(0, |(_, number)| number.major());
    let folder = all.join((last + 1).to_string());
    for file in files {
        let kept = folder.join(file.strip_prefix(base).unwrap_or(files::name_of(file).as_ref()));
        disk::create_folder(kept.parent().unwrap_or(&folder))?;
        fs::rename(file, &kept).cannot("write", &kept)?;
    }
    Ok((!files.is_empty()).then_some(folder))
}

/// The user's files in a toolkit, in its layers and beside them.
pub(crate) fn users_files_in(toolkit: &Path) -> Vec<PathBuf> {
    let layers = Layer::all_in(toolkit);
    let is_beside = |path: &PathBuf| {
        let top = path.strip_prefix(toolkit).ok().and_then(|below| below.iter().next());
        top.is_some_and(|top| !top.to_string_lossy().starts_with("cudascout-"))
            && !layers.iter().any(|layer| path.starts_with(&layer.0))
    };
    let beside = disk::walk(toolkit).into_iter().map(|(path, _)| path).filter(is_beside);
    layers.iter().flat_map(Layer::users_files).chain(beside).collect()
}
