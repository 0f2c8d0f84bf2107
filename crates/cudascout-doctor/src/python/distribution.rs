//! An installed package: the files that it says it installed, and what it says it needs.

use std::io;
use std::path::{Path, PathBuf};

use cudascout_base::{Platform, Version, files};
use cudascout_catalog::{self as catalog, PythonPackage};
use cudascout_engine::prelude::*;
use cudascout_engine::{RecordedFile, WheelRecord};

use super::marker::Context;
use super::requirement::{Requirement, is_version, normalized};

/// NVIDIA's package whose extras are the components.
pub const TOOLKIT: &str = "cuda-toolkit";

/// One `.dist-info` folder.
pub struct Distribution {
    /// As pip writes it: `nvidia-cublas-cu12`.
    pub name: String,
    /// As its folder's name has it.
    pub version: String,
    pub(crate) site: PathBuf,
    /// The names of its extras.
    pub(crate) extras: Vec<String>,
    /// Its records that are too large to be read, each with the reason.
    pub(crate) unread: Vec<String>,
    requirements: Vec<Requirement>,
    record: WheelRecord,
    platform: Platform,
}

impl Distribution {
    /// Those in a `site-packages` whose code is for `platform`.
    pub(crate) fn all_in(site: &Path, platform: Platform) -> Vec<Self> {
        let folders = files::names(site, |name| name.ends_with(".dist-info")).unwrap_or_default();
        folders.iter().filter_map(|folder| Self::read(site, folder, platform)).collect()
    }

    fn read(site: &Path, folder: &str, platform: Platform) -> Option<Self> {
        let (name, version) = folder.trim_end_matches(".dist-info").split_once('-')?;
        let folder = site.join(folder);
        let mut unread = Vec::new();
        let [metadata, record] = ["METADATA", "RECORD"].map(|name| {
            let file = folder.join(name);
            files::try_read_text(&file).unwrap_or_else(|error| {
                if error.kind() == io::ErrorKind::FileTooLarge {
                    unread.push(format!("{} was not read: {error}", file.display()));
                }
                String::new()
            })
        });
        let values = |header: &'static str| {
            let headers = metadata.lines().take_while(|line| !line.is_empty());
            headers.filter_map(move |line| line.strip_prefix(header))
        };
        Some(Self {
            name: normalized(name)?,
            version: is_version(version).then(|| version.to_owned())?,
            site: site.to_owned(),
            extras: values("Provides-Extra:").filter_map(normalized).collect(),
            requirements: values("Requires-Dist:").filter_map(Requirement::parse).collect(),
            record: WheelRecord(record),
            unread,
            platform,
        })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = RecordedFile<'_>> {
        self.record.files()
    }

    /// What it requires however it is installed.
    pub(crate) fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.requirements.iter().filter(|requirement| self.applies(requirement, ""))
    }

    /// What an extra adds to that.
    pub(crate) fn requirements_of(&self, extra: &str) -> impl Iterator<Item = &Requirement> {
        let is_added = move |it: &&Requirement| self.applies(it, extra) && !self.applies(it, "");
        self.requirements.iter().filter(is_added)
    }

    pub(crate) fn requires(&self, name: &str) -> bool {
        self.requirements().any(|requirement| requirement.name == name)
    }

    fn applies(&self, requirement: &Requirement, extra: &str) -> bool {
        let python = self.site.parent().and_then(|lib| Version::within(files::name_of(lib)));
        Context { platform: self.platform, python, extra }.holds(&requirement.marker)
    }

    /// Its entry in the table of what files cannot show.
    pub(crate) fn known(&self) -> Option<&'static PythonPackage> {
        catalog::python_package(&self.name)
    }

    /// Whether it is a wheel of a CUDA component.
    pub fn is_nvidias(&self) -> bool {
        let is_in_nvidia = || self.files().any(|file| file.path.starts_with("nvidia/"));
        self.name == TOOLKIT
            || catalog::component_of_wheel(&self.name).is_some()
            || self.name.starts_with("nvidia-") && is_in_nvidia()
    }
}
