//! Which package to install for a part.

use std::fmt;

use cudascout_base::Version;

use super::{Component, Entry, Group, Kind, Tie, Versioning};

/// From this major on, the toolkit's wheels have no suffix, and include the compiler.
const FIRST_COMPLETE_WHEELS: u32 = 13;

/// From this major on, conda-forge has the toolkit's components one by one, the compiler among them.
const FIRST_COMPLETE_CONDA: u32 = 12;

/// Where to get what `cudascout install` cannot.
pub const CUDA_11_COMPILER: &str = "the nvcc of CUDA 11 is in no wheel, and not on conda-forge: it comes with NVIDIA's own installer, or as a distribution's package, such as Debian 12's nvidia-cuda-toolkit";

/// What to ask an installer for. It is shown as words for a shell.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    /// Its name in its registry.
    pub name: String,
    /// How its version must start, if it matters.
    pub series: Option<Version>,
    /// Where it comes from.
    pub registry: Registry,
}

/// Where a package comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Registry {
    /// It is a wheel.
    PyPi,
    /// conda-forge, solved for this CUDA release.
    CondaForge(Version),
}

impl Package {
    /// The arguments that ask its installer for it.
    pub fn words(&self) -> Vec<String> {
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

    /// How to install it, as the end of a sentence.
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
        write!(f, "{quote}{}{quote}", self.words().join(" "))
    }
}

/// How `cudascout install` adds `entry` to a toolkit of this release, as the end of a sentence.
/// The command leaves the release out if `is_implied`.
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

/// What to give `--with` for `entry`. The compiler needs nothing.
pub fn install_name(entry: Entry) -> Option<&'static str> {
    match entry.kind {
        _ if entry.tie == Tie::Member(Group::Compiler) => None,
        Kind::Static => Some(entry.name),
        _ => Some(entry.component.name),
    }
}

/// The package that holds `entry` for a CUDA release.
pub fn package_for(entry: Entry, release: Option<Version>, prefers_conda: bool) -> Option<Package> {
    let component = entry.component;
    let release = release.unwrap_or(Version::new(&[FIRST_COMPLETE_WHEELS]));
    let (major, is_early) = (release.major(), release.major() < FIRST_COMPLETE_WHEELS);
    if major < component.since {
        return None;
    }
    let in_wheels = match entry.kind {
        _ if [major, release.minor().unwrap_or(u32::MAX)] < component.wheels_since => false,
        // Its wheel lacks a helper program, without which it does not start.
        Kind::Tool if entry.name == "compute-sanitizer" => false,
        Kind::Tool => !is_early || entry.name == "ptxas",
        Kind::Static => {
            !is_early && ["cudart", "culibos", "nvptxcompiler"].contains(&component.name)
        }
        // TensorRT's wheel has libraries but no headers.
        Kind::Header => component.wheel_folder != Some("tensorrt_libs"),
        _ => true,
    };
    // Unpinned, a part of the compiler would come from the newest release, and not fit the rest.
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

/// The wheel that holds a component's build for a CUDA major.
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

/// The component that a wheel is named for, and the CUDA major that its name tells.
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
