//! Which wheel or conda package to install to get a library, header or tool.

use std::fmt;

use cudascout_base::Version;

use super::{Component, Entry, Group, Kind, Tie, Versioning};

/// From this CUDA major on, the toolkit's wheels have no `-cuNN` suffix, and include the compiler.
const FIRST_COMPLETE_WHEELS: u32 = 13;

/// From this CUDA major on, conda-forge has a separate package for each toolkit component, the
/// compiler included.
const FIRST_COMPLETE_CONDA: u32 = 12;

/// The advice for a user who needs CUDA 11's nvcc, which `cudascout install` cannot install.
pub const CUDA_11_COMPILER: &str = "the nvcc of CUDA 11 is in no wheel, and not on conda-forge: it comes with NVIDIA's own installer, or as a distribution's package, such as Debian 12's nvidia-cuda-toolkit";

/// A package to install. `Display` prints it as shell-quoted arguments for pip or conda.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    /// The package's name in its registry.
    pub name: String,
    /// The version prefix to require, such as 12.4 for `==12.4.*`, or `None` if any version will
    /// do.
    pub series: Option<Version>,
    /// The registry that has the package.
    pub registry: Registry,
}

/// Where a package comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Registry {
    /// A wheel on PyPI.
    PyPi,
    /// A package on conda-forge, installed with `cuda-version` pinned to this release.
    CondaForge(Version),
}

impl Package {
    /// Returns the arguments for `pip install` or `conda install` that request this package.
    pub fn install_args(&self) -> Vec<String> {
        let name = &self.name;
        match (self.registry, self.series) {
            (Registry::PyPi, None) => vec![name.clone()],
            (Registry::PyPi, Some(series)) => vec![format!("{name}=={series}.*")],
            (Registry::CondaForge(cuda), series) => {
                let series = series.map(|series| format!("={series}")).unwrap_or_default();
                vec![format!("{name}{series}"), format!("cuda-version={cuda}")]
            }
        }
    }

    /// Returns the end of a help line, such as "add it: pip install nvidia-cublas".
    pub fn hint(&self) -> String {
        match self.registry {
            Registry::PyPi => format!("add it: pip install {self}"),
            Registry::CondaForge(_) => format!("add it: conda install -c conda-forge {self}"),
        }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = if self.registry == Registry::PyPi && self.series.is_some() { "'" } else { "" };
        write!(f, "{quote}{}{quote}", self.install_args().join(" "))
    }
}

/// Returns the end of a help line with the `cudascout install` command that adds `entry` to a
/// toolkit of this release. If `is_implied`, the command would choose that release anyway, so the
/// release is left out.
pub fn install_hint(entry: Entry, release: Option<Version>, is_implied: bool) -> Option<String> {
    if package_for(entry, release, false).is_none() {
        let is_compiler = entry.tie == Tie::Member(Group::Compiler);
        return is_compiler.then(|| CUDA_11_COMPILER.to_owned());
    }
    let release = release.filter(|_| !is_implied).map(|release| format!(" {release}"));
    let with = install_name(entry).map(|name| format!(" --with {name}"));
    Some(format!(
        "add it: cudascout install{}{}",
        release.unwrap_or_default(),
        with.unwrap_or_default()
    ))
}

/// Returns the name that `cudascout install --with` takes for `entry`. Returns `None` for parts of
/// the compiler, which is always installed.
pub fn install_name(entry: Entry) -> Option<&'static str> {
    match entry.kind {
        _ if entry.tie == Tie::Member(Group::Compiler) => None,
        Kind::Static => Some(entry.name),
        _ => Some(entry.component.name),
    }
}

/// Returns the package that contains `entry` for a CUDA release, if there is one.
pub fn package_for(entry: Entry, release: Option<Version>, prefers_conda: bool) -> Option<Package> {
    let component = entry.component;
    let release = release.unwrap_or(Version::new(&[FIRST_COMPLETE_WHEELS]));
    let (major, is_early) = (release.major(), release.major() < FIRST_COMPLETE_WHEELS);
    if major < component.since {
        return None;
    }
    let in_wheels = match entry.kind {
        _ if [major, release.minor().unwrap_or(u32::MAX)] < component.wheels_since => false,
        // The wheel of compute-sanitizer lacks a helper program, without which the tool does not
        // start.
        Kind::Tool if entry.name == "compute-sanitizer" => false,
        Kind::Tool => !is_early || entry.name == "ptxas",
        Kind::Static => {
            !is_early && ["cudart", "culibos", "nvptxcompiler"].contains(&component.name)
        }
        // TensorRT's wheel has libraries but no headers.
        Kind::Header => component.wheel_folder != Some("tensorrt_libs"),
        _ => true,
    };
    // Pin the minor of components that are versioned like CUDA. Otherwise a part of the compiler
    // would come from the newest release, and not match the other parts.
    let pin =
        if component.versioning == Versioning::Release { release } else { Version::new(&[major]) };
    if let Some(wheel) = wheel_name(component, major).filter(|_| in_wheels && !prefers_conda) {
        let series = (component.versioning == Versioning::Release).then_some(pin);
        return Some(Package { name: wheel, series, registry: Registry::PyPi });
    }
    if major < FIRST_COMPLETE_CONDA && !component.is_add_on() {
        let (name, registry) = ("cudatoolkit".to_owned(), Registry::CondaForge(release));
        return (entry.kind == Kind::Lib && prefers_conda).then_some(Package {
            name,
            series: None,
            registry,
        });
    }
    let suffix = if entry.kind == Kind::Static { "-static" } else { "" };
    let is_folded_in = is_early && component.name == "culibos";
    let package = if is_folded_in { component.conda.last() } else { component.conda.first() }?;
    Some(Package {
        name: format!("{package}{suffix}"),
        series: None,
        registry: Registry::CondaForge(pin),
    })
}

/// Returns the name of the wheel that contains a component's build for a CUDA major.
pub fn wheel_name(component: &Component, major: u32) -> Option<String> {
    let is_early = major < FIRST_COMPLETE_WHEELS;
    let wheel = *if is_early { component.wheels.last() } else { component.wheels.first() }?;
    let (stem, end) = wheel.strip_suffix("-libs").map_or((wheel, ""), |stem| (stem, "-libs"));
    Some(match component.versioning {
        Versioning::Release | Versioning::Own if !is_early => wheel.to_owned(),
        Versioning::Portable => wheel.to_owned(),
        _ => format!("{stem}-cu{major}{end}"),
    })
}

/// Returns the component and the CUDA major that a wheel's name stands for: cuBLAS and 12 for
/// `nvidia-cublas-cu12`.
pub fn component_of_wheel(wheel: &str) -> Option<(&'static Component, u32)> {
    let suffix = wheel.split('-').find_map(|word| word.strip_prefix("cu")?.parse().ok());
    let major = suffix.unwrap_or(FIRST_COMPLETE_WHEELS);
    let is_it =
        |component: &&Component| wheel_name(component, major).is_some_and(|name| name == wheel);
    let component = super::components()
        .filter(|component| component.versioning != Versioning::Portable)
        .find(is_it)?;
    Some((component, major))
}
