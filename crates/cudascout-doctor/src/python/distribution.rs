//! An installed Python package, with the files and the requirements that its metadata lists.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::files;
use cudascout_catalog::{self as catalog, PythonPackage};
use cudascout_engine::{RecordedFile, WheelRecord};
use cudascout_inspect::file_names::{is_named_like_a_library, is_named_like_a_module};
use cudascout_wheel::metadata::values;
use cudascout_wheel::{Requirement, is_version, normalized};
use pep508_rs::MarkerEnvironment;
use serde_json::Value;

/// The name of NVIDIA's meta-package, whose extras install CUDA components: `cuda-toolkit[cublas]`.
pub const TOOLKIT: &str = "cuda-toolkit";

/// A package that Python can import.
pub struct Distribution {
    /// The normalised name, such as `nvidia-cublas-cu12`.
    pub name: String,
    /// The version in the package's metadata. It is empty for code that has no metadata.
    pub version: String,
    /// The folder that holds the package's metadata folder, usually `site-packages`.
    pub(crate) site: PathBuf,
    /// The names of the package's extras.
    pub(crate) extras: Vec<String>,
    /// A message for each metadata file that was too large to read.
    pub(crate) unread: Vec<String>,
    /// The package's code, if no `RECORD` lists it, as for an editable install.
    pub(super) unrecorded_code: Option<UnrecordedCode>,
    metadata_folder: Option<PathBuf>,
    requirements: Vec<Requirement>,
    record: WheelRecord,
    libraries: OnceCell<Vec<PathBuf>>,
    markers: Rc<MarkerEnvironment>,
}

/// The modules and libraries in a folder on Python's path that no `RECORD` file lists, as for an
/// editable install.
pub(super) struct UnrecordedCode {
    pub root: PathBuf,
    /// The files' paths relative to `root`, with `/` as the separator.
    pub files: Vec<String>,
}

/// Where a package was installed from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// A package index, from which the same version can be installed again.
    Index,
    /// A repository or a file, whose code may differ from the index's package of that name.
    Url,
    /// A folder of sources on this machine.
    Folder {
        /// The folder of sources.
        path: PathBuf,
        /// Whether the install is editable, so that Python imports from the sources.
        is_editable: bool,
    },
    /// The code was not installed, and is only in a folder on Python's path.
    Loose,
}

impl Origin {
    /// Returns whether the package was built on this machine, from sources that are still here.
    pub fn is_local_build(&self) -> bool {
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
            extras: values(&metadata, "Provides-Extra")
                .iter()
                .filter_map(|extra| normalized(extra))
                .collect(),
            requirements: values(&metadata, "Requires-Dist")
                .iter()
                .map(String::as_str)
                .filter_map(Requirement::parse)
                .collect(),
            record: WheelRecord(record),
            metadata_folder: Some(folder),
            unread,
            ..Self::without_metadata(site, name, markers)?
        })
    }

    /// Reads the `.egg-info` folder that `setup.py develop` or `setup.py install` leaves. Returns
    /// the package, and the names of its top-level modules.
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
            version: values(&metadata, "Version")
                .into_iter()
                .find(|version| is_version(version))?,
            requirements: always_required.filter_map(Requirement::parse).collect(),
            metadata_folder: Some(folder),
            ..Self::without_metadata(site, values(&metadata, "Name").first()?, markers)?
        };
        Some((package, modules.split_whitespace().map(str::to_owned).collect()))
    }

    /// Makes a package for code that has no metadata, named after its module.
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
            unrecorded_code: None,
            metadata_folder: None,
            requirements: Vec::new(),
            record: WheelRecord(String::new()),
            libraries: OnceCell::new(),
            markers: Rc::clone(markers),
        })
    }

    /// Returns the files that the package's `RECORD` lists.
    pub(crate) fn files(&self) -> impl Iterator<Item = RecordedFile<'_>> {
        self.record.files()
    }

    /// Returns the folder that Python imports the package from.
    pub(crate) fn code_root(&self) -> &Path {
        self.unrecorded_code.as_ref().map_or(&self.site, |code| &code.root)
    }

    /// Returns the package's files, relative to [`Self::code_root`].
    pub(crate) fn code_files(&self) -> impl Iterator<Item = &str> {
        let recorded = self.unrecorded_code.is_none().then(|| self.files().map(|file| file.path));
        let unrecorded =
            self.unrecorded_code.iter().flat_map(|code| code.files.iter().map(String::as_str));
        recorded.into_iter().flatten().chain(unrecorded)
    }

    /// Returns the full path of one of [`Self::code_files`].
    pub(crate) fn path_of(&self, file: &str) -> PathBuf {
        files::join(self.code_root(), file)
    }

    /// Returns the paths of the package's shared libraries and extension modules.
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
        let Some(json) = files::read_text(&folder.join("direct_url.json")) else {
            return Origin::Index;
        };
        let from_folder = || {
            let origin: Value = serde_json::from_str(&json).ok()?;
            let is_editable = origin.get("dir_info")?["editable"] == true;
            let path = origin["url"].as_str()?.parse::<url::Url>().ok()?.to_file_path().ok()?;
            path.is_dir().then_some(Origin::Folder { path, is_editable })
        };
        // A conda package records the folder that it was built in, but comes from a channel.
        from_folder().unwrap_or(if self.is_from_conda() { Origin::Index } else { Origin::Url })
    }

    pub(crate) fn is_from_conda(&self) -> bool {
        let installer = self
            .metadata_folder
            .as_ref()
            .and_then(|folder| files::read_text(&folder.join("INSTALLER")));
        installer.is_some_and(|installer| installer.trim() == "conda")
    }

    /// Returns the requirements that apply without any extra.
    pub(crate) fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.requirements.iter().filter(|requirement| requirement.applies(&self.markers, None))
    }

    /// Returns the requirements that an extra adds.
    pub(crate) fn requirements_of(&self, extra: &str) -> impl Iterator<Item = &Requirement> {
        let is_added = move |it: &&Requirement| {
            it.applies(&self.markers, Some(extra)) && !it.applies(&self.markers, None)
        };
        self.requirements.iter().filter(is_added)
    }

    /// Returns the requirement on the package `name`, if one applies without any extra.
    pub(crate) fn requirement_on(&self, name: &str) -> Option<&Requirement> {
        self.requirements.iter().find(|requirement| {
            requirement.name == name && requirement.applies(&self.markers, None)
        })
    }

    pub(crate) fn requires(&self, name: &str) -> bool {
        self.requirement_on(name).is_some()
    }

    /// Returns the package's entry in the catalog, which records what its files cannot show.
    pub(crate) fn catalog_entry(&self) -> Option<&'static PythonPackage> {
        catalog::python_package(&self.name)
    }

    /// Returns whether this is NVIDIA's wheel of a CUDA component, such as cuBLAS. NVIDIA's Python
    /// packages, such as DALI, do not count.
    pub fn is_cuda_component(&self) -> bool {
        let has_only_libraries = || {
            self.files().any(|file| file.path.starts_with("nvidia/"))
                && !self.files().any(|file| is_named_like_a_module(file.path))
        };
        self.name == TOOLKIT
            || catalog::component_of_wheel(&self.name).is_some()
            || self.name.starts_with("nvidia-") && has_only_libraries()
    }

    /// Returns the name and the version, such as `torch 2.16.0`.
    pub fn name_and_version(&self) -> String {
        format!("{} {}", self.name, self.version).trim_end().to_owned()
    }
}

/// Returns whether the name of a package or an extra has a word such as `cuda`, `cuda12x` or `cu13`.
pub fn is_named_for_cuda(name: &str) -> bool {
    name.split(|c: char| !c.is_alphabetic()).any(|word| word == "cu" || word == "cuda")
}
