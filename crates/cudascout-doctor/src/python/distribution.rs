//! An installed package: the files that it says it installed, and what it says it needs.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::files;
use cudascout_catalog::{self as catalog, PythonPackage};
use cudascout_engine::{RecordedFile, WheelRecord};
use cudascout_inspect::file_names::{is_named_like_a_library, is_named_like_a_module};
use cudascout_wheel::{Requirement, is_version, normalized};
use pep508_rs::MarkerEnvironment;
use serde_json::Value;

/// NVIDIA's package whose extras are the components.
pub const TOOLKIT: &str = "cuda-toolkit";

/// A package that Python can import.
pub struct Distribution {
    /// As pip writes it: `nvidia-cublas-cu12`.
    pub name: String,
    /// As its metadata has it. It is empty for code that has no metadata.
    pub version: String,
    /// The folder that its metadata is in.
    pub(crate) site: PathBuf,
    /// The names of its extras.
    pub(crate) extras: Vec<String>,
    /// Its records that are too large to be read, each with the reason.
    pub(crate) unread: Vec<String>,
    /// Its code, where no record lists that, as for an editable install.
    pub(super) found: Option<FoundCode>,
    metadata_folder: Option<PathBuf>,
    requirements: Vec<Requirement>,
    record: WheelRecord,
    libraries: OnceCell<Vec<PathBuf>>,
    markers: Rc<MarkerEnvironment>,
}

/// The modules and libraries in a folder on Python's path.
pub(super) struct FoundCode {
    pub root: PathBuf,
    /// From `root`, with `/` between names.
    pub files: Vec<String>,
}

/// Where a package was installed from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// An index, where the same version can be had again.
    Index,
    /// A repository or a file, which may be a fork.
    Url,
    /// A folder of sources on this machine.
    Folder {
        /// The folder.
        path: PathBuf,
        /// Whether Python imports from there.
        is_editable: bool,
    },
    /// No installer: it only lies on Python's path.
    Loose,
}

impl Origin {
    /// Whether the package was built on this machine, from sources that are still here.
    pub fn is_users_build(&self) -> bool {
        matches!(self, Self::Folder { .. } | Self::Loose)
    }
}

impl Distribution {
    /// Reads a folder such as `name-1.0.dist-info`.
    pub(crate) fn of_dist_info(
        site: &Path,
        folder: &str,
        markers: &Rc<MarkerEnvironment>,
    ) -> Option<Self> {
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
        Some(Self {
            version: is_version(version).then(|| version.to_owned())?,
            extras: headers(&metadata, "Provides-Extra:").filter_map(normalized).collect(),
            requirements: headers(&metadata, "Requires-Dist:")
                .filter_map(Requirement::parse)
                .collect(),
            record: WheelRecord(record),
            metadata_folder: Some(folder),
            unread,
            ..Self::without_metadata(site, name, markers)?
        })
    }

    /// Reads the folder that `setup.py develop` or `setup.py install` leaves. Gives its top modules too.
    pub(super) fn of_egg_info(
        site: &Path,
        folder: &str,
        markers: &Rc<MarkerEnvironment>,
    ) -> Option<(Self, Vec<String>)> {
        let folder = site.join(folder);
        let [metadata, requires, modules] = ["PKG-INFO", "requires.txt", "top_level.txt"]
            .map(|name| files::read_text(&folder.join(name)).unwrap_or_default());
        let always_required = requires.lines().take_while(|line| !line.starts_with('['));
        let package = Self {
            version: headers(&metadata, "Version:").find(|version| is_version(version))?.to_owned(),
            requirements: always_required.filter_map(Requirement::parse).collect(),
            metadata_folder: Some(folder),
            ..Self::without_metadata(site, headers(&metadata, "Name:").next()?, markers)?
        };
        Some((package, modules.split_whitespace().map(str::to_owned).collect()))
    }

    /// Code that no installer put there goes by the name of its module.
    pub(super) fn without_metadata(
        site: &Path,
        module: &str,
        markers: &Rc<MarkerEnvironment>,
    ) -> Option<Self> {
        Some(Self {
            name: normalized(module.trim_matches('_'))?,
            version: String::new(),
            site: site.to_owned(),
            extras: Vec::new(),
            unread: Vec::new(),
            found: None,
            metadata_folder: None,
            requirements: Vec::new(),
            record: WheelRecord(String::new()),
            libraries: OnceCell::new(),
            markers: Rc::clone(markers),
        })
    }

    /// The files that its installer wrote.
    pub(crate) fn files(&self) -> impl Iterator<Item = RecordedFile<'_>> {
        self.record.files()
    }

    /// The folder that Python imports it from.
    pub(crate) fn code_root(&self) -> &Path {
        self.found.as_ref().map_or(&self.site, |found| &found.root)
    }

    /// Its files, from [`Self::code_root`].
    pub(crate) fn code_files(&self) -> impl Iterator<Item = &str> {
        let recorded = self.found.is_none().then(|| self.files().map(|file| file.path));
        let found = self.found.iter().flat_map(|found| found.files.iter().map(String::as_str));
        recorded.into_iter().flatten().chain(found)
    }

    /// The path of one of [`Self::code_files`].
    pub(crate) fn path_of(&self, file: &str) -> PathBuf {
        files::join(self.code_root(), file)
    }

    /// Its shared libraries and extension modules.
    pub(crate) fn libraries(&self) -> &[PathBuf] {
        self.libraries.get_or_init(|| {
            self.code_files()
                .filter(|file| is_named_like_a_library(file))
                .map(|file| self.path_of(file))
                .collect()
        })
    }

    pub(crate) fn origin(&self) -> Origin {
        let Some(folder) = &self.metadata_folder else { return Origin::Loose };
        if folder.extension().is_some_and(|end| end == "egg-info")
            && self.site.join("setup.py").exists()
        {
            return Origin::Folder { path: self.site.clone(), is_editable: true };
        }
        let Some(text) = files::read_text(&folder.join("direct_url.json")) else {
            return Origin::Index;
        };
        let from_folder = || {
            let origin: Value = serde_json::from_str(&text).ok()?;
            let is_editable = origin.get("dir_info")?["editable"] == true;
            let path = origin["url"].as_str()?.parse::<url::Url>().ok()?.to_file_path().ok()?;
            path.is_dir().then_some(Origin::Folder { path, is_editable })
        };
        // conda's packages record the folder that they were built in.
        from_folder().unwrap_or(if self.is_from_conda() { Origin::Index } else { Origin::Url })
    }

    pub(crate) fn is_from_conda(&self) -> bool {
        let installer = self
            .metadata_folder
            .as_ref()
            .and_then(|folder| files::read_text(&folder.join("INSTALLER")));
        installer.is_some_and(|installer| installer.trim() == "conda")
    }

    /// What it requires however it is installed.
    pub(crate) fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.requirements.iter().filter(|requirement| requirement.applies(&self.markers, None))
    }

    /// What an extra adds to that.
    pub(crate) fn requirements_of(&self, extra: &str) -> impl Iterator<Item = &Requirement> {
        let is_added = move |it: &&Requirement| {
            it.applies(&self.markers, Some(extra)) && !it.applies(&self.markers, None)
        };
        self.requirements.iter().filter(is_added)
    }

    pub(crate) fn requirement_on(&self, name: &str) -> Option<&Requirement> {
        self.requirements.iter().find(|requirement| {
            requirement.name == name && requirement.applies(&self.markers, None)
        })
    }

    pub(crate) fn requires(&self, name: &str) -> bool {
        self.requirement_on(name).is_some()
    }

    /// Its entry in the table of what files cannot show.
    pub(crate) fn known(&self) -> Option<&'static PythonPackage> {
        catalog::python_package(&self.name)
    }

    /// Whether it is a wheel of a CUDA component. NVIDIA's Python packages, such as DALI, are not.
    pub fn is_nvidias(&self) -> bool {
        let has_only_libraries = || {
            self.files().any(|file| file.path.starts_with("nvidia/"))
                && !self.files().any(|file| is_named_like_a_module(file.path))
        };
        self.name == TOOLKIT
            || catalog::component_of_wheel(&self.name).is_some()
            || self.name.starts_with("nvidia-") && has_only_libraries()
    }

    /// Such as `torch 2.16.0`.
    pub fn name_and_version(&self) -> String {
        format!("{} {}", self.name, self.version).trim_end().to_owned()
    }
}

/// The values of a header in a package's metadata.
fn headers<'a>(metadata: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    metadata
        .lines()
        .take_while(|line| !line.is_empty())
        .filter_map(move |line| Some(line.strip_prefix(name)?.trim()))
}
