//! Putting a consistent toolkit in the user's data folder.
//!
//! This crate is internal to cudascout: its API may change in any release.

mod installer;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, ErrorKind, Result, System, Version, files, parse_release, storage};
use cudascout_catalog::{self as catalog, compat, wheel_name};
use cudascout_engine::prelude::*;
use cudascout_engine::{Installation, Request, managed_layers};
use cudascout_hardware::Hardware;
use cudascout_store::disk::{self, Partial};

const DEFAULT_COMPONENTS: [&str; 4] = ["nvcc", "cudart", "cccl", "nvrtc"];
/// From CUDA 13 on, the compiler is in three wheels, and early metapackages do not tie them.
const REST_OF_COMPILER: [&str; 2] = ["nvvm", "crt"];
const FIRST_WITH_NVCC: u32 = 13;
/// In a layer: the components that were asked for, one to a line.
const COMPONENTS_FILE: &str = "cudascout-components";

/// An installation of NVIDIA's wheels that needs no root. uv or pip does the download, so the
/// user's index and proxy settings apply, and their progress goes to standard error.
#[derive(Clone, Debug, Default)]
pub struct Install {
    version: Option<Version>,
    components: BTreeSet<String>,
    request: Request,
    hardware: Option<Hardware>,
}

impl Install {
    /// The licence of what is installed.
    pub const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

    /// The compiler, the runtime, CCCL and NVRTC. The release is that of the selected toolkit,
    /// if that suits the hardware, or else the newest that does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Installs the newest release that starts with `version`: `13`, `13.0` or `13.0.2`.
    pub fn version(self, version: &str) -> Result<Self> {
        Ok(Self { version: Some(parse_version(version)?), ..self })
    }

    /// Adds a component, such as `cublas` or `cudnn`, or `all` of the toolkit's own.
    pub fn with(mut self, component: &str) -> Result<Self> {
        let name = match component.trim() {
            all if all.eq_ignore_ascii_case("all") => "all",
            name => catalog::lookup_need(name)?.component.name,
        };
        self.components.insert(name.to_owned());
        Ok(self)
    }

    /// Matches the toolkit that this request selects, on its machine.
    pub fn request(self, request: Request) -> Self {
        Self { request, ..self }
    }

    /// Chooses the default release for these GPUs and this driver.
    pub fn hardware(self, hardware: Hardware) -> Self {
        Self { hardware: Some(hardware), ..self }
    }

    /// Installs what is not there yet. If it is interrupted, nothing of it shows.
    pub fn run(&self) -> Result<Installation> {
        let system = self.request.machine()?;
        if system.is_cross() {
            return Err(Error::invalid(format!(
                "wheels for {} cannot be installed on {}",
                system.target(),
                system.host()
            )));
        }
        let folder = storage::toolkits(&system)?;
        let _lock = disk::lock(&folder.join(".lock"))?;
        disk::sweep(&folder);

        let wanted = self.wanted_version()?;
        let mut installed = files::versioned(&folder, "").into_iter();
        let existing = installed
            .find(|(_, release)| wanted.is_some_and(|wanted| starts_alike(*release, wanted)));
        let root = match existing {
            Some((root, _)) => self.extend(&system, root, wanted)?,
            None => self.create(&system, &folder, wanted)?,
        };
        let plain = System::new(system.host());
        Ok(Request::new().system(plain).toolkit(root).find()?.anchor().clone())
    }

    fn wanted_version(&self) -> Result<Option<Version>> {
        if self.version.is_some() {
            return Ok(self.version);
        }
        let survey = self.request.survey()?;
        let selected = survey.toolkit().ok().and_then(|toolkit| toolkit.cuda());
        let required = survey.options().cuda;
        if selected.or(required.exact()).is_none() && !required.is_any() {
            return Err(Error::invalid(format!(
                "no toolkit is CUDA {required}; name the version to install"
            )));
        }
        // What `--cuda` asks for stands, though it may not suit.
        match self.hardware.as_ref().filter(|hardware| hardware.is_known() && required.is_any()) {
            Some(hardware) => Ok(release_for(hardware, selected)),
            None => Ok(selected.or(required.exact())),
        }
    }

    fn create(&self, system: &System, folder: &Path, wanted: Option<Version>) -> Result<PathBuf> {
        let has_nvcc = wanted.is_none_or(|wanted| wanted.major() >= FIRST_WITH_NVCC);
        let defaults =
            DEFAULT_COMPONENTS.iter().chain(REST_OF_COMPILER.iter().filter(|_| has_nvcc));
        let (own, separate): (BTreeSet<_>, _) =
            self.components.iter().cloned().partition(|name| separate_component(name).is_none());
        let own = defaults.map(|name| (*name).to_owned()).chain(own).collect();

        let partial = Partial::within(folder);
        let pin = wanted.map(|wanted| format!("=={wanted}.*")).unwrap_or_default();
        let version = download(system, &partial.path().join("1"), &own, &pin, 0)?;
        // Which build of an add-on fits is only known now.
        if !BTreeSet::is_empty(&separate) {
            download(
                system,
                &partial.path().join("2"),
                &separate,
                &format!("=={version}"),
                version.major(),
            )?;
        }
        let root = folder.join(version.release().to_string());
        if root.exists() {
            return self.extend(system, root, wanted);
        }
        partial.publish(&root).map(|()| root)
    }

    /// Adds a layer of the missing components, from the very same metapackage.
    fn extend(&self, system: &System, root: PathBuf, wanted: Option<Version>) -> Result<PathBuf> {
        let layers = managed_layers(&root);
        let version = installed_version(&root);
        let Some(version) =
            version.filter(|version| wanted.is_none_or(|wanted| starts_alike(*version, wanted)))
        else {
            let what =
                version.map_or("a damaged toolkit".to_owned(), |version| format!("CUDA {version}"));
            return Err(Error::unsupported(format!("{} already holds {what}", root.display()))
                .with_help(format!(
                    "remove it first: cudascout uninstall {}",
                    files::name_of(&root)
                )));
        };
        let listed = layers
            .iter()
            .filter_map(|layer| files::read_text(&layer.join(COMPONENTS_FILE), 1 << 16));
        let present: BTreeSet<_> =
            listed.flat_map(|list| list.lines().map(str::to_owned).collect::<Vec<_>>()).collect();
        let is_present = |name: &String| {
            present.contains(name) || present.contains("all") && separate_component(name).is_none()
        };
        let missing: BTreeSet<_> =
            self.components.iter().filter(|name| !is_present(name)).cloned().collect();
        if !missing.is_empty() {
            let partial = Partial::within(root.parent().unwrap_or(&root));
            download(system, partial.path(), &missing, &format!("=={version}"), version.major())?;
            partial.publish(&root.join((layers.len() + 1).to_string()))?;
        }
        Ok(root)
    }
}

/// The selected toolkit's release, so that its packages get their compiler, unless it cannot build
/// for these GPUs or run with this driver.
fn release_for(hardware: &Hardware, selected: Option<Version>) -> Option<Version> {
    let serves = |release: &Version| hardware.is_served_by(*release);
    // Where no release serves every GPU, the newest GPU gets its way.
    let for_newest = || {
        compat::best_release(hardware.numbers().last().copied().as_slice(), hardware.driver, None)
    };
    (selected.filter(serves))
        .or_else(|| hardware.best_release(selected.map(|release| release.major())))
        .or_else(for_newest)
}

/// Removes an installed toolkit, and gives the folder that it was in.
pub fn uninstall(system: &System, version: &str) -> Result<PathBuf> {
    let wanted = parse_version(version)?;
    let folder = storage::toolkits(system)?;
    let _lock = disk::lock(&folder.join(".lock"))?;
    disk::sweep(&folder);
    let in_full = |(root, release): (PathBuf, Version)| {
        let version = installed_version(&root).unwrap_or(release);
        (root, version)
    };
    let installed: Vec<_> = files::versioned(&folder, "").into_iter().map(in_full).collect();
    let releases =
        installed.iter().map(|(_, release)| release.to_string()).collect::<Vec<_>>().join(", ");
    let help = (!installed.is_empty()).then(|| format!("installed: {releases}"));
    match installed.iter().filter(|(_, release)| starts_alike(*release, wanted)).collect::<Vec<_>>()
        [..]
    {
        [(root, _)] => disk::retire(root).map(|()| root.clone()),
        [] => {
            Err(Error::not_found(format!("cudascout has not installed CUDA {wanted}"))
                .with_help(help))
        }
        _ => Err(Error::invalid(format!("`{version}` names several toolkits")).with_help(help)),
    }
}

fn parse_version(text: &str) -> Result<Version> {
    let typed = text.trim().to_ascii_lowercase();
    let release = parse_release(&typed).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a CUDA version"))
            .with_help("write it like `13`, `13.0` or `13.0.2`".to_owned())
    })?;
    Ok(Version::within(&typed).filter(|full| full.release() == release).unwrap_or(release))
}

fn starts_alike(a: Version, b: Version) -> bool {
    a.numbers().iter().zip(b.numbers()).all(|(a, b)| a == b)
}

/// The component of this name, if the metapackage does not cover it.
fn separate_component(name: &str) -> Option<&'static catalog::Component> {
    let component = catalog::components().find(|component| component.name == name)?;
    component.is_add_on().then_some(component)
}

fn installed_version(root: &Path) -> Option<Version> {
    metapackage(managed_layers(root).first()?).map(|(_, version)| version)
}

/// The record of NVIDIA's `cuda-toolkit` metapackage in a layer, and its version.
fn metapackage(layer: &Path) -> Option<(PathBuf, Version)> {
    files::versioned(layer, "cuda_toolkit-").into_iter().next()
}

/// Fills `layer`, and gives the version of the metapackage that it got.
fn download(
    system: &System,
    layer: &Path,
    components: &BTreeSet<String>,
    pin: &str,
    major: u32,
) -> Result<Version> {
    let (mut extras, mut wheels) = (Vec::new(), Vec::new());
    for name in components {
        match separate_component(name) {
            Some(component) => wheels.push(
                wheel_name(component, major)
                    .ok_or_else(|| Error::invalid(format!("NVIDIA has no wheel for {name}")))?,
            ),
            None => extras.push(name.to_lowercase()),
        }
    }
    let with_extras =
        if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
    wheels.push(format!("cuda-toolkit{with_extras}{pin}"));
    installer::install(system, layer, &wheels)?;

    let (record, version) = metapackage(layer).ok_or_else(|| {
        Error::new(
            ErrorKind::Tool,
            format!("the installer put no cuda-toolkit in {}", layer.display()),
        )
    })?;
    // The installers only warn of an extra that does not exist.
    let metadata = files::read_text(&record.join("METADATA"), 1 << 20).unwrap_or_default();
    let offered: Vec<_> = metadata
        .lines()
        .filter_map(|line| line.strip_prefix("Provides-Extra:"))
        .map(str::trim)
        .collect();
    if let Some(unknown) = extras.iter().find(|extra| !offered.contains(&extra.as_str())) {
        return Err(Error::not_found(format!("the wheels of CUDA {version} have no {unknown}"))
            .with_help(format!("they have: {}", offered.join(", "))));
    }
    let list: String = components.iter().map(|name| format!("{name}\n")).collect();
    disk::write(&layer.join(COMPONENTS_FILE), list.as_bytes()).map(|()| version)
}
