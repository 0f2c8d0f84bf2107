//! Which packages to ask for, to get some parts of a release. What the wheels lack comes from conda-forge.

use std::collections::{BTreeMap, BTreeSet};

use cudascout_base::{Error, Os, Requirement, Result, Version};
use cudascout_catalog::{self as catalog, Entry, Group, Kind, Registry, Tie, package_for};
use cudascout_engine::{ExactPackage, LockedPlatform};

use crate::names::{CONDA_COMPILER, CONDA_RELEASE, METAPACKAGE};
use crate::release::is_installable;

/// The same in wheels. Early metapackages do not tie them together.
const WHEEL_COMPILER: [&str; 5] = ["nvcc", "nvvm", "crt", "cudart", "cccl"];
/// CUDA 12 has these in its compiler's packages.
const WITH_EARLY_COMPILER: [&str; 2] = ["culibos", "nvptxcompiler"];

/// The parts that a toolkit must have: the compiler, the runtime, CCCL and NVRTC, and then `needs`.
/// A library comes with its headers. What a release or a system cannot have by default is left out.
pub fn wanted(needs: &[Entry], release: Version, os: Os) -> Result<Vec<Entry>> {
    if !is_installable(&Requirement::exactly(release)) {
        let help = "the releases that can be are those from 11.7 on, less 12.7, which never was";
        return Err(Error::not_found(format!("CUDA {release} cannot be installed"))
            .with_help(help.to_owned()));
    }
    let defaults = [(Kind::Lib, "cudart"), (Kind::Header, "cccl"), (Kind::Lib, "nvrtc")];
    let defaults = defaults.map(|(kind, name)| catalog::entry(kind, name));
    let is_there = |entry: &Entry| package_for(*entry, Some(release), false).is_some();
    let is_compiler = |entry: &Entry| entry.tie == Tie::Member(Group::Compiler);
    if let Some(absent) = needs.iter().find(|need| !is_there(need) && !is_compiler(need)) {
        let source = if absent.tie == Tie::Driver { "driver" } else { "own installer" };
        let help = format!("it comes with NVIDIA's {source}");
        return Err(
            Error::not_found(format!("no package has {absent} for CUDA {release}")).with_help(help)
        );
    }
    let with_headers = |entry: Entry| {
        let headers = entry.component.entries().find(|part| part.kind == Kind::Header);
        [entry].into_iter().chain(headers.filter(|_| entry.kind == Kind::Lib))
    };
    let all = Group::Compiler
        .complete_sets()
        .concat()
        .into_iter()
        .chain(defaults)
        .chain(needs.iter().copied());
    Ok(all.flat_map(with_headers).filter(|entry| is_there(entry) && entry.exists_on(os)).collect())
}

/// Small headers that come along with a compiler, since packages such as pycuda expect them there.
/// A toolkit is whole without them.
pub fn with_compiler(release: Version) -> Vec<Entry> {
    let profiler = catalog::entry(Kind::Header, "profiler");
    Vec::from_iter(package_for(profiler, Some(release), false).map(|_| profiler))
}

/// The names of the wheels and conda packages that a part may come in.
pub fn packages_of(part: Entry, release: Version) -> Vec<String> {
    let wheel = catalog::wheel_name(part.component, release.major());
    let conda = part
        .component
        .conda
        .iter()
        .flat_map(|name| ["", "-dev", "-static"].map(|end| format!("{name}{end}")));
    wheel.into_iter().chain(conda).chain(Order::of(&[part], release).conda).collect()
}

/// What to ask each installer for.
#[derive(Default, PartialEq)]
pub struct Order {
    /// Those of the metapackage.
    pub extras: BTreeSet<String>,
    /// The wheels that it does not cover, by component.
    pub add_ons: BTreeMap<&'static str, String>,
    conda: BTreeSet<String>,
}

impl Order {
    pub fn of(parts: &[Entry], release: Version) -> Self {
        let package = |entry: Entry| package_for(entry, Some(release), false);
        let is_condas =
            |entry: Entry| package(entry).is_some_and(|package| package.registry != Registry::PyPi);
        let nvcc = catalog::entry(Kind::Tool, "nvcc");
        let mut order = Self::default();
        for part in parts {
            let name = part.component.name;
            let is_compilers = WHEEL_COMPILER.contains(&name)
                || WITH_EARLY_COMPILER.contains(&name) && is_condas(nvcc);
            // A static library brings its shared one and its headers.
            let has_conda_part =
                parts.iter().any(|other| other.component.name == name && is_condas(*other));
            match package(*part) {
                _ if is_compilers && is_condas(nvcc) => {
                    _ = order.conda.insert(CONDA_COMPILER.to_owned())
                }
                _ if part.tie == Tie::Member(Group::Compiler) && package(nvcc).is_some() => {
                    order.extras.extend(WHEEL_COMPILER.map(str::to_owned));
                }
                Some(package) if is_condas(*part) => {
                    let suffix = if part.kind == Kind::Header { "-dev" } else { "" };
                    order.conda.insert(package.name + suffix);
                }
                _ if has_conda_part => {}
                Some(wheel) if part.component.is_add_on() => {
                    _ = order.add_ons.insert(name, wheel.name)
                }
                // CUDA 11 has what there is of its compiler in one wheel.
                _ if part.tie == Tie::Member(Group::Compiler) && name != "cudart" => {
                    _ = order.extras.insert("nvcc".to_owned())
                }
                _ => _ = order.extras.insert(name.to_lowercase()),
            }
        }
        order
    }

    /// Whether some locked packages have all that this asks for by name.
    pub fn is_met_by(&self, locked: &LockedPlatform, release: Version) -> bool {
        let has = |packages: &[ExactPackage], name: &str| {
            packages.iter().any(|package| package.name == name)
        };
        let of_extras = catalog::components()
            .filter(|component| self.extras.contains(&component.name.to_lowercase()));
        let mut wheels =
            of_extras.filter_map(|component| catalog::wheel_name(component, release.major()));
        // An earlier lock may have a tool's wheel where a new one gets conda's package.
        let has_it_as_wheel = |name: &str| {
            let tools = catalog::components()
                .filter(|own| own.entries().all(|part| part.kind == Kind::Tool));
            let mut wheels = tools
                .filter(|own| own.conda == [name])
                .filter_map(|own| catalog::wheel_name(own, release.major()));
            wheels.any(|wheel| has(&locked.wheels, &wheel))
        };
        wheels.all(|name| has(&locked.wheels, &name))
            && self.add_ons.values().all(|name| has(&locked.wheels, name))
            && self.conda.iter().all(|name| has(&locked.conda, name) || has_it_as_wheel(name))
    }

    pub fn has_wheels(&self) -> bool {
        !self.extras.is_empty() || !self.add_ons.is_empty()
    }

    /// The requirements for pip or uv. `version` is how the toolkit's must start, unless `is_exact`.
    pub fn wheels(&self, version: Version, is_exact: bool) -> Vec<String> {
        let rest = if is_exact { "" } else { ".*" };
        let extras = Vec::from_iter(self.extras.iter().cloned()).join(",");
        let extras = if extras.is_empty() { extras } else { format!("[{extras}]") };
        self.add_ons
            .values()
            .cloned()
            .chain([format!("{METAPACKAGE}{extras}=={version}{rest}")])
            .collect()
    }

    /// The specs for conda. There are none if the wheels have it all.
    pub fn conda(&self, version: Version) -> Vec<String> {
        let pin =
            (!self.conda.is_empty()).then(|| format!("{CONDA_RELEASE}={}", version.release()));
        self.conda.iter().cloned().chain(pin).collect()
    }
}
