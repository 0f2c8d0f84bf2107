//! Finds which pip, conda or Nix package installed a file. The name of a package's record (its
//! `.dist-info` folder, `conda-meta` file or store path) usually gives all that is needed, so
//! records are seldom opened.

mod record;
mod store_name;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cudascout_base::{Version, files};
use cudascout_catalog::{Component, Versioning};

pub use self::record::{RecordedFile, WheelRecord};
pub use self::store_name::StoreName;

/// Where the package metadata of a CUDA installation is, if it has any: in `.dist-info` folders or
/// in `conda-meta`, for example.
#[derive(Default)]
pub enum Packages {
    #[default]
    None,
    Wheels(Records),
    Conda(Records),
    /// Nix store paths, whose names give the package and its version.
    Nix(Vec<PathBuf>),
    /// The layers (subfolders) of a toolkit that `cudascout install` installed, each with its own
    /// package records.
    Layers(Vec<(PathBuf, Packages)>),
}

/// A folder of package records, such as `conda-meta`. It is listed on first use.
pub struct Records {
    folder: PathBuf,
    extension: &'static str,
    names: OnceLock<Vec<String>>,
}

/// An installed package.
#[derive(Clone, Debug, PartialEq)]
pub struct InstalledPackage {
    /// The package manager that installed the package.
    pub manager: Manager,
    /// The package's name, such as `nvidia-cublas-cu12`.
    pub name: String,
    /// The package's version, without any suffix such as `.post1`.
    pub version: Version,
    /// The CUDA major that the package is built for, from its name or its build string.
    pub cuda: Option<u32>,
    /// The package's `.dist-info` folder, its file in `conda-meta`, or its Nix store path.
    pub record: PathBuf,
}

/// A kind of package manager.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manager {
    /// pip, uv, or another installer of wheels.
    Pip,
    /// conda, mamba or pixi.
    Conda,
    /// Nix.
    Nix,
}

impl Packages {
    pub fn wheels(site_packages: &Path) -> Self {
        Self::Wheels(Records::new(site_packages, ".dist-info"))
    }

    pub fn conda(prefix: &Path) -> Self {
        Self::Conda(Records::new(&prefix.join("conda-meta"), ".json"))
    }

    pub fn folders(&self) -> Vec<&Path> {
        match self {
            Self::None | Self::Nix(_) => Vec::new(),
            Self::Wheels(records) | Self::Conda(records) => vec![&records.folder],
            Self::Layers(layers) => layers.iter().flat_map(|(_, layer)| layer.folders()).collect(),
        }
    }

    /// Returns the CUDA release of a conda environment, from its `cuda-version` or `cudatoolkit`
    /// package.
    pub fn release(&self) -> Option<Version> {
        match self {
            Self::Conda(records) => Some(
                records.named(&["cuda-version", "cudatoolkit"], parse_conda_record).next()?.version,
            ),
            Self::Layers(layers) => layers.iter().find_map(|(_, layer)| layer.release()),
            _ => None,
        }
    }

    /// Returns the package of `component` that installed `file`. `cuda` is the file's CUDA major,
    /// if it is known.
    pub fn owner(
        &self,
        component: &Component,
        file: &Path,
        cuda: Option<u32>,
    ) -> Option<InstalledPackage> {
        match self {
            Self::None => None,
            Self::Nix(paths) => {
                let record = paths.iter().find(|path| file.starts_with(path))?;
                let StoreName { release, package, version, .. } = StoreName::of(record);
                // A store path that merges all of CUDA has the toolkit's version in its name, which
                // is not the component's version.
                let is_component_package =
                    package.to_lowercase().contains(&component.name.to_lowercase());
                let version = match version {
                    Some(version) if is_component_package => version,
                    _ if component.versioning == Versioning::Release => release?,
                    _ => return None,
                };
                Some(InstalledPackage {
                    manager: Manager::Nix,
                    name: package.to_owned(),
                    version,
                    cuda: release.map(|release| release.major()),
                    record: record.clone(),
                })
            }
            Self::Conda(records) => {
                let package = records.named(component.conda, parse_conda_record).next()?;
                let solved_for = self.release().map(|release| release.major());
                Some(InstalledPackage { cuda: package.cuda.or(solved_for), ..package })
            }
            Self::Layers(layers) => {
                let (_, layer) = layers.iter().find(|(folder, _)| file.starts_with(folder))?;
                layer.owner(component, file, cuda)
            }
            Self::Wheels(records) if !file.starts_with(&records.folder) => None,
            Self::Wheels(records) => {
                let fits =
                    |package: &InstalledPackage| cuda.zip(package.cuda).is_none_or(|(a, b)| a == b);
                let mut packages: Vec<_> =
                    records.named(component.wheels, parse_wheel_record).filter(fits).collect();
                // The cu12 and cu13 wheels may both have installed this file, one overwriting the
                // other. The size in `RECORD` shows whose copy it is.
                if packages.len() > 1 {
                    packages.retain(|package| package.has_record_of(&records.folder, file));
                }
                (packages.len() == 1).then(|| packages.remove(0))
            }
        }
    }
}

impl Records {
    fn new(folder: &Path, extension: &'static str) -> Self {
        Self { folder: folder.to_owned(), extension, names: OnceLock::new() }
    }

    /// Returns the installed packages with these names, in the order of `names`.
    fn named(
        &self,
        names: &[&str],
        read: fn(&Path, &str, &str) -> Option<InstalledPackage>,
    ) -> impl Iterator<Item = InstalledPackage> {
        let list = || {
            files::names(&self.folder, |name| name.ends_with(self.extension)).unwrap_or_default()
        };
        names.iter().flat_map(move |name| {
            self.names
                .get_or_init(list)
                .iter()
                .filter_map(move |record| read(&self.folder, record, name))
        })
    }
}

impl InstalledPackage {
    /// Returns a path that is replaced or renamed whenever the package is reinstalled or upgraded.
    pub fn marker(&self) -> PathBuf {
        match self.manager {
            Manager::Pip => self.record.join("RECORD"),
            Manager::Conda | Manager::Nix => self.record.clone(),
        }
    }

    /// Returns whether this wheel's `RECORD` lists `file` with its current size.
    fn has_record_of(&self, site_packages: &Path, file: &Path) -> bool {
        let (Ok(relative), Ok(metadata)) = (file.strip_prefix(site_packages), file.metadata())
        else {
            return false;
        };
        let record = WheelRecord::read(&self.record);
        record
            .files()
            .any(|file| file.size == Some(metadata.len()) && relative == Path::new(file.path))
    }
}

/// Parses a folder name such as `nvidia_cublas_cu12-12.6.4.1.dist-info`, if it belongs to the wheel
/// `name`.
fn parse_wheel_record(folder: &Path, record: &str, name: &str) -> Option<InstalledPackage> {
    let normalise = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    // In `tensorrt_cu12_libs`, the `_cu12` suffix comes before the last word.
    let (stem, last_word) = name.strip_suffix("-libs").map_or((name, ""), |stem| (stem, "_libs"));
    let (start, rest) = record.split_at_checked(stem.len())?;
    if !start.bytes().map(normalise).eq(stem.bytes().map(normalise)) {
        return None;
    }
    let (suffix, version) = rest.split_once('-')?;
    let cuda = match suffix.strip_suffix(last_word)? {
        "" => None,
        suffix => Some(suffix.strip_prefix("_cu")?.parse().ok()?),
    };
    Some(InstalledPackage {
        manager: Manager::Pip,
        name: format!("{stem}{}", suffix.replace('_', "-")),
        version: Version::find_in(version)?,
        cuda,
        record: folder.join(record),
    })
}

/// Parses a file name such as `cuda-cudart-dev_linux-64-12.6.77-h3f2d84a_0.json`, if it belongs to
/// the conda package `name`.
fn parse_conda_record(folder: &Path, record: &str, name: &str) -> Option<InstalledPackage> {
    let mut fields = record.strip_prefix(name)?.rsplitn(3, '-');
    let (build, version, suffix) = (fields.next()?, fields.next()?, fields.next()?);
    if !matches!(suffix.split('_').next()?, "" | "-dev" | "-static") {
        return None;
    }
    // A build for one CUDA major has a build string like `cuda12_0` or `cuda120_h1234_0`.
    let built_for = build.split_once("cuda").and_then(|(_, rest)| rest.get(..2)?.parse().ok());
    Some(InstalledPackage {
        manager: Manager::Conda,
        name: format!("{name}{suffix}"),
        version: Version::find_in(version)?,
        cuda: built_for,
        record: folder.join(record),
    })
}
