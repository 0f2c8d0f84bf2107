//! What the package manager knows. The names of its records say nearly all that is needed.

mod record;
mod store_name;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cudascout_base::{Version, files};
use cudascout_catalog::{Component, Versioning};

pub use self::record::{RecordedFile, WheelRecord};
pub use self::store_name::StoreName;

/// The package records of a site, if it has any.
#[derive(Default)]
pub enum Packages {
    #[default]
    None,
    Wheels(Records),
    Conda(Records),
    /// Store paths, whose names are their records.
    Nix(Vec<PathBuf>),
    /// The folders of a managed toolkit, each with records of its own.
    Layers(Vec<(PathBuf, Packages)>),
}

/// A folder of records, listed when first needed.
pub struct Records {
    folder: PathBuf,
    extension: &'static str,
    names: OnceLock<Vec<String>>,
}

/// An installed package.
#[derive(Clone, Debug, PartialEq)]
pub struct InstalledPackage {
    /// What installed it.
    pub manager: Manager,
    /// Its name, such as `nvidia-cublas-cu12`.
    pub name: String,
    /// Its version, less any suffix.
    pub version: Version,
    /// The CUDA major that its name or build says.
    pub cuda: Option<u32>,
    /// Its `.dist-info` folder, its file in `conda-meta`, or its store path.
    pub record: PathBuf,
}

/// A sort of package manager.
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

    /// The CUDA release that conda solved the environment for.
    pub fn release(&self) -> Option<Version> {
        match self {
            Self::Conda(records) => {
                Some(records.named(&["cuda-version", "cudatoolkit"], conda_package).next()?.version)
            }
            Self::Layers(layers) => layers.iter().find_map(|(_, layer)| layer.release()),
            _ => None,
        }
    }

    /// The package of `component` that put `file` there. `cuda` is the file's major, if known.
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
                // The union of all outputs has the toolkit's version, and no component's.
                let is_own = package.to_lowercase().contains(&component.name.to_lowercase());
                let version = version.filter(|_| is_own);
                let version =
                    version.or(release.filter(|_| component.versioning == Versioning::Release))?;
                Some(InstalledPackage {
                    manager: Manager::Nix,
                    name: package.to_owned(),
                    version,
                    cuda: release.map(|release| release.major()),
                    record: record.clone(),
                })
            }
            Self::Conda(records) => {
                let package = records.named(component.conda, conda_package).next()?;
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
                    records.named(component.wheels, wheel).filter(fits).collect();
                // Wheels for two majors may both claim the file, and one has overwritten the other.
                if packages.len() > 1 {
                    packages.retain(|package| package.lists(&records.folder, file));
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

    /// The packages with these names, in that order.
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
    /// A file that is replaced or renamed when the package is.
    pub fn marker(&self) -> PathBuf {
        match self.manager {
            Manager::Pip => self.record.join("RECORD"),
            Manager::Conda | Manager::Nix => self.record.clone(),
        }
    }

    /// Whether this wheel's `RECORD` lists `file`, at the size that it has now.
    fn lists(&self, site_packages: &Path, file: &Path) -> bool {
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

/// Reads `nvidia_cublas_cu12-12.6.4.1.dist-info` as a record of the wheel `name`.
fn wheel(folder: &Path, record: &str, name: &str) -> Option<InstalledPackage> {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    // The suffix comes before the last word in `tensorrt_cu12_libs`.
    let (stem, last_word) = name.strip_suffix("-libs").map_or((name, ""), |stem| (stem, "_libs"));
    let (start, rest) = record.split_at_checked(stem.len())?;
    if !start.bytes().map(fold).eq(stem.bytes().map(fold)) {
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
        version: Version::within(version)?,
        cuda,
        record: folder.join(record),
    })
}

/// Reads `cuda-cudart-dev_linux-64-12.6.77-h3f2d84a_0.json` as a record of the package `name`.
fn conda_package(folder: &Path, record: &str, name: &str) -> Option<InstalledPackage> {
    let mut fields = record.strip_prefix(name)?.rsplitn(3, '-');
    let (build, version, suffix) = (fields.next()?, fields.next()?, fields.next()?);
    if !matches!(suffix.split('_').next()?, "" | "-dev" | "-static") {
        return None;
    }
    // Builds for one major are named like `cuda12_0` or `cuda120_h1234_0`.
    let built_for = build.split_once("cuda").and_then(|(_, rest)| rest.get(..2)?.parse().ok());
    Some(InstalledPackage {
        manager: Manager::Conda,
        name: format!("{name}{suffix}"),
        version: Version::within(version)?,
        cuda: built_for,
        record: folder.join(record),
    })
}
