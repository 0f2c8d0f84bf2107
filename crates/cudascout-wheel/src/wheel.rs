//! An unpacked wheel, and the changes that can be made to it.

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Context, Error, Platform, Result, files};

use crate::name::WheelName;
use crate::requirement::{Requirement, marker_environment};
use crate::{metadata, record};

/// A wheel whose files lie in a folder that stands for `site-packages`.
#[derive(Clone)]
pub struct Wheel {
    /// What its file name says.
    pub name: WheelName,
    /// The name of its metadata folder, such as `app-1.0.dist-info`.
    pub dist_info: String,
    /// Its files, in the order of the archive.
    pub files: Vec<WheelFile>,
    /// The archive that it was unpacked from.
    pub(crate) archive: PathBuf,
    pub(crate) site: PathBuf,
}

/// One file of a wheel.
#[derive(Clone)]
pub struct WheelFile {
    /// Its path in the archive.
    pub name: String,
    /// Whether an installer makes it executable.
    pub is_executable: bool,
    /// Its size when it was unpacked.
    pub size: u64,
    /// Its checksum when it was unpacked. A file that was added later has an empty one.
    pub(crate) checksum: String,
}

impl WheelFile {
    /// Splits `app-1.0.data/scripts/tool` into the install location, `scripts`, and the rest.
    pub fn data_location(&self) -> Option<(&str, &str)> {
        let (top, rest) = self.name.split_once('/')?;
        top.ends_with(".data").then(|| rest.split_once('/'))?
    }

    /// Its path from `site-packages` once it is installed. A script or a header goes elsewhere.
    pub fn site_path(&self) -> Option<&str> {
        match self.data_location() {
            None => Some(&self.name),
            Some(("purelib" | "platlib", path)) => Some(path),
            Some(_) => None,
        }
    }

    /// Its path from the folder that the wheel is unpacked in.
    pub fn unpacked_path(&self) -> &str {
        self.site_path().unwrap_or(&self.name)
    }
}

impl Wheel {
    /// The folder that stands for `site-packages`.
    pub fn site(&self) -> &Path {
        &self.site
    }

    /// Where one of its files lies.
    pub fn path_of(&self, file: &WheelFile) -> PathBuf {
        files::join(&self.site, file.unpacked_path())
    }

    pub(crate) fn metadata_file(&self, name: &str) -> PathBuf {
        self.site.join(&self.dist_info).join(name)
    }

    fn metadata(&self) -> Result<String> {
        let path = self.metadata_file("METADATA");
        let bytes = files::read_whole(&path, files::MAX_TEXT_SIZE);
        let bytes =
            bytes.map_err(|error| self.damage(format!("its METADATA is unreadable: {error}")))?;
        String::from_utf8(bytes).map_err(|_| self.damage("its METADATA is not UTF-8"))
    }

    /// Returns its requirements on `platform`, each with the extra that asks for it, if one does.
    pub fn requirements(&self, platform: Platform) -> Result<Vec<(Requirement, Option<String>)>> {
        let metadata = self.metadata()?;
        let markers = marker_environment(platform, self.name.cpython());
        let extras = metadata::values(&metadata, "Provides-Extra");
        let with_extra = |requirement: Requirement| {
            if requirement.applies(&markers, None) {
                return Some((requirement, None));
            }
            let extra = extras.iter().find(|extra| requirement.applies(&markers, Some(extra)))?;
            Some((requirement, Some(extra.clone())))
        };
        let lines = metadata::values(&metadata, "Requires-Dist");
        Ok(lines
            .iter()
            .filter_map(|line| Requirement::parse_ignoring_url(line))
            .filter_map(with_extra)
            .collect())
    }

    /// Adds a `Requires-Dist` line for each of `requirements`.
    pub fn add_requirements(&self, requirements: &[String]) -> Result<()> {
        if requirements.is_empty() {
            return Ok(());
        }
        let path = self.metadata_file("METADATA");
        fs::write(&path, metadata::with_requirements(&self.metadata()?, requirements))
            .cannot("write", &path)
    }

    /// Adds an executable file called `name`, and returns the path to write its contents to.
    pub fn add_file(&mut self, name: String) -> Result<PathBuf> {
        let file = WheelFile { name, is_executable: true, size: 0, checksum: String::new() };
        let path = self.path_of(&file);
        if path.symlink_metadata().is_ok() {
            return Err(Error::invalid(format!("{} has a file {} already", self.name, file.name)));
        }
        fs::create_dir_all(path.parent().unwrap_or(&path)).cannot("create", &path)?;
        self.files.push(file);
        Ok(path)
    }

    /// Compares the files as they were unpacked with `RECORD`. Returns the first difference.
    pub fn check_record(&self) -> Result<()> {
        let unreadable = |error: &dyn std::fmt::Display| {
            self.damage(format!("its RECORD is unreadable: {error}"))
        };
        let text = files::read_whole(&self.metadata_file("RECORD"), files::MAX_TEXT_SIZE);
        let rows = record::parse(&text.map_err(|error| unreadable(&error))?);
        let checksums: std::collections::HashMap<_, _> =
            self.files.iter().map(|file| (&file.name, &file.checksum)).collect();
        for (path, recorded) in rows.map_err(|error| unreadable(&error))? {
            let problem = match checksums.get(&path) {
                None if !recorded.is_empty() && !path.ends_with('/') => "is missing",
                Some(found) if recorded.starts_with("sha256=") && recorded != **found => "differs",
                _ => continue,
            };
            let help = "build it again; if you changed its files on purpose, pack them with `python -m wheel pack`";
            let error = self.damage(format!("{path} is in its RECORD, but {problem}"));
            return Err(error.with_help(help.to_owned()));
        }
        Ok(())
    }

    /// Rewrites the unpacked `RECORD` as an installer does: with paths from `site-packages`.
    pub fn record_as_installed(&self) -> Result<()> {
        let row = |file: &WheelFile| {
            Some([file.site_path()?.to_owned(), file.checksum.clone(), file.size.to_string()])
        };
        let path = self.metadata_file("RECORD");
        let text = record::format(self.files.iter().filter_map(row));
        text.and_then(|text| fs::write(&path, text)).cannot("write", &path)
    }

    pub(crate) fn damage(&self, what: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{} is damaged: {what}", self.archive.display()))
    }
}
