//! What the package manager knows. The names of its records say nearly all that is needed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::catalog::Component;
use crate::{Version, files};

const LARGEST_RECORD: u64 = 16 << 20;

/// The package manager of a site, if it has one.
#[derive(Default)]
pub struct Packages {
    manager: Option<(Manager, PathBuf)>,
    records: OnceLock<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Pip,
    Conda,
}

/// An installed wheel or conda package.
#[derive(Clone, Debug)]
pub struct Package {
    pub version: Version,
    pub cuda: Option<u32>,
    /// Its `.dist-info` folder, or its file in `conda-meta`.
    pub record: PathBuf,
}

impl Packages {
    pub fn wheels(site_packages: &Path) -> Self {
        Self { manager: Some((Manager::Pip, site_packages.to_owned())), ..Self::default() }
    }

    pub fn conda(prefix: &Path) -> Self {
        Self { manager: Some((Manager::Conda, prefix.join("conda-meta"))), ..Self::default() }
    }

    /// The CUDA release that conda solved the environment for.
    pub fn release(&self) -> Option<Version> {
        let (Manager::Conda, folder) = self.manager.as_ref()? else { return None };
        let named =
            |name| self.records().iter().find_map(|record| conda_package(folder, record, name));
        named("cuda-version").or_else(|| named("cudatoolkit")).map(|package| package.version)
    }

    /// The package of `component` that put `file` there. `cuda` is the file's major, if known.
    pub fn owner(&self, component: &Component, file: &Path, cuda: Option<u32>) -> Option<Package> {
        let (manager, folder) = self.manager.as_ref()?;
        if *manager == Manager::Conda {
            let named = |name| self.records().iter().find_map(|r| conda_package(folder, r, name));
            let package = component.conda.iter().copied().find_map(named)?;
            let solved_for = self.release().map(|release| release.major());
            return Some(Package { cuda: package.cuda.or(solved_for), ..package });
        }
        let mut packages: Vec<_> = (component.wheels.iter())
            .flat_map(|name| self.records().iter().filter_map(|record| wheel(folder, record, name)))
            .filter(|package| cuda.zip(package.cuda).is_none_or(|(ours, theirs)| ours == theirs))
            .collect();
        // Wheels without a suffix live in `nvidia/cuNN`; the others overwrite each other's files.
        if packages.len() > 1 {
            packages.retain(|package| package.lists(folder, file));
        }
        (packages.len() == 1).then(|| packages.remove(0))
    }

    fn records(&self) -> &[String] {
        self.records.get_or_init(|| {
            let Some((manager, folder)) = &self.manager else { return Vec::new() };
            let extension = if *manager == Manager::Pip { ".dist-info" } else { ".json" };
            files::names(folder, |name| name.ends_with(extension)).unwrap_or_default()
        })
    }
}

impl Package {
    /// Whether this wheel's `RECORD` lists `file`, at the size that it has now.
    fn lists(&self, site_packages: &Path, file: &Path) -> bool {
        let (Ok(relative), Ok(metadata)) = (file.strip_prefix(site_packages), file.metadata())
        else {
            return false;
        };
        let record = files::read_text(&self.record.join("RECORD"), LARGEST_RECORD);
        record.unwrap_or_default().lines().any(|line| {
            let mut fields = line.rsplitn(3, ',');
            let size = fields.next().and_then(|size| size.parse().ok());
            size == Some(metadata.len())
                && fields.nth(1).is_some_and(|path| relative == Path::new(path))
        })
    }
}

/// Reads `nvidia_cublas_cu12-12.6.4.1.dist-info` as a record of the wheel `name`.
fn wheel(folder: &Path, record: &str, name: &str) -> Option<Package> {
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
    Some(Package { version: Version::within(version)?, cuda, record: folder.join(record) })
}

/// Reads `cuda-cudart-dev_linux-64-12.6.77-h3f2d84a_0.json` as a record of the package `name`.
fn conda_package(folder: &Path, record: &str, name: &str) -> Option<Package> {
    let mut fields = record.strip_prefix(name)?.rsplitn(3, '-');
    let (build, version, suffix) = (fields.next()?, fields.next()?, fields.next()?);
    if !matches!(suffix.split('_').next()?, "" | "-dev" | "-static") {
        return None;
    }
    // Builds for one major are named like `cuda12_0` or `cuda120_h1234_0`.
    let built_for = build.split_once("cuda").and_then(|(_, rest)| rest.get(..2)?.parse().ok());
    Some(Package {
        version: Version::within(version)?,
        cuda: built_for,
        record: folder.join(record),
    })
}
