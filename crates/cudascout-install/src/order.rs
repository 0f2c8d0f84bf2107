//! Working out which packages to request for the wanted parts of a CUDA release. Wheels are
//! preferred, and whatever they lack comes from conda-forge.

use std::collections::{BTreeMap, BTreeSet};

use cudascout_base::{Error, Os, Requirement, Result, Version};
use cudascout_catalog::{self as catalog, Entry, Group, Kind, Registry, Tie, package_for};
use cudascout_engine::{ExactPackage, LockedPlatform};

use crate::names::{CONDA_COMPILER, CONDA_RELEASE, METAPACKAGE};
use crate::release::is_installable;

/// The extras of NVIDIA's `cuda-toolkit` metapackage that make up a working compiler. All are
/// requested, because early metapackages do not make them depend on each other.
const WHEEL_COMPILER: [&str; 5] = ["nvcc", "nvvm", "crt", "cudart", "cccl"];
/// The components that CUDA 12 ships inside its compiler's packages.
const WITH_EARLY_COMPILER: [&str; 2] = ["culibos", "nvptxcompiler"];

/// Returns the parts that a toolkit must have: the compiler, the runtime, CCCL, NVRTC and `needs`,
/// with the headers of each library. A default part is left out if it does not exist for this
/// release or operating system.
pub fn wanted(needs: &[Entry], release: Version, os: Os) -> Result<Vec<Entry>> {
    if !is_installable(&Requirement::exactly(release)) {
        let help = "cudascout can install CUDA 11.7 and later; there is no release 12.7";
        return Err(Error::not_found(format!("CUDA {release} cannot be installed"))
            .with_help(help.to_owned()));
    }
    let defaults = [(Kind::Lib, "cudart"), (Kind::Header, "cccl"), (Kind::Lib, "nvrtc")];
    let defaults = defaults.map(|(kind, name)| catalog::entry(kind, name));
    let has_package = |entry: &Entry| package_for(*entry, Some(release), false).is_some();
    let is_compiler = |entry: &Entry| entry.tie == Tie::Member(Group::Compiler);
    if let Some(absent) = needs.iter().find(|need| !has_package(need) && !is_compiler(need)) {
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
    Ok(all
        .flat_map(with_headers)
        .filter(|entry| has_package(entry) && entry.exists_on(os))
        .collect())
}

/// Returns small headers to install along with a compiler, because packages such as pycuda expect
/// them. A toolkit that lacks them still counts as complete.
pub fn with_compiler(release: Version) -> Vec<Entry> {
    let profiler = catalog::entry(Kind::Header, "profiler");
    Vec::from_iter(package_for(profiler, Some(release), false).map(|_| profiler))
}

/// Returns the names of the wheels and conda packages that may contain `part`.
pub fn packages_of(part: Entry, release: Version) -> Vec<String> {
    let wheel = catalog::wheel_name(part.component, release.major());
    let conda = part
        .component
        .conda
        .iter()
        .flat_map(|name| ["", "-dev", "-static"].map(|suffix| format!("{name}{suffix}")));
    wheel.into_iter().chain(conda).chain(PackageOrder::of(&[part], release).conda).collect()
}

/// The packages to request from PyPI and from conda-forge.
#[derive(Default, PartialEq)]
pub struct PackageOrder {
    /// The extras of the `cuda-toolkit` metapackage.
    pub extras: BTreeSet<String>,
    /// The wheels that the `cuda-toolkit` metapackage does not cover, such as cuDNN's, by
    /// component.
    pub add_ons: BTreeMap<&'static str, String>,
    conda: BTreeSet<String>,
}

impl PackageOrder {
    pub fn of(parts: &[Entry], release: Version) -> Self {
        let package = |entry: Entry| package_for(entry, Some(release), false);
        let is_from_conda =
            |entry: Entry| package(entry).is_some_and(|package| package.registry != Registry::PyPi);
        let nvcc = catalog::entry(Kind::Tool, "nvcc");
        let mut order = Self::default();
        for part in parts {
            let name = part.component.name;
            let is_in_compiler = WHEEL_COMPILER.contains(&name)
                || WITH_EARLY_COMPILER.contains(&name) && is_from_conda(nvcc);
            // conda's package of a static library depends on the shared library and the headers, so
            // their wheel is not needed.
            let has_conda_part =
                parts.iter().any(|other| other.component.name == name && is_from_conda(*other));
            match package(*part) {
                _ if is_in_compiler && is_from_conda(nvcc) => {
                    _ = order.conda.insert(CONDA_COMPILER.to_owned())
                }
                _ if part.tie == Tie::Member(Group::Compiler) && package(nvcc).is_some() => {
                    order.extras.extend(WHEEL_COMPILER.map(str::to_owned));
                }
                Some(package) if is_from_conda(*part) => {
                    let suffix = if part.kind == Kind::Header { "-dev" } else { "" };
                    order.conda.insert(package.name + suffix);
                }
                _ if has_conda_part => {}
                Some(wheel) if part.component.is_add_on() => {
                    _ = order.add_ons.insert(name, wheel.name)
                }
                // The few parts of CUDA 11's compiler that exist as wheels are all in the extra
                // `nvcc`.
                _ if part.tie == Tie::Member(Group::Compiler) && name != "cudart" => {
                    _ = order.extras.insert("nvcc".to_owned())
                }
                _ => _ = order.extras.insert(name.to_lowercase()),
            }
        }
        order
    }

    /// Returns whether `locked` has every package that is requested here.
    pub fn is_met_by(&self, locked: &LockedPlatform, release: Version) -> bool {
        let has = |packages: &[ExactPackage], name: &str| {
            packages.iter().any(|package| package.name == name)
        };
        let of_extras = catalog::components()
            .filter(|component| self.extras.contains(&component.name.to_lowercase()));
        let mut wheels =
            of_extras.filter_map(|component| catalog::wheel_name(component, release.major()));
        wheels.all(|name| has(&locked.wheels, &name))
            && self.add_ons.values().all(|name| has(&locked.wheels, name))
            && self.conda.iter().all(|name| {
                has(&locked.conda, name) || has_migrated_tool_wheel(locked, name, release)
            })
    }

    pub fn has_wheels(&self) -> bool {
        !self.extras.is_empty() || !self.add_ons.is_empty()
    }

    /// Returns the requirements for pip or uv. Unless `is_exact`, `version` is a prefix: `13.0`
    /// becomes `==13.0.*`.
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

    /// Returns the specs for conda, which are empty if wheels provide everything.
    pub fn conda(&self, version: Version) -> Vec<String> {
        let pin =
            (!self.conda.is_empty()).then(|| format!("{CONDA_RELEASE}={}", version.release()));
        self.conda.iter().cloned().chain(pin).collect()
    }
}

/// Migration: accepts a `cudascout.lock` of version 1 in which an earlier release locked a tool's
/// wheel, where this release would lock `conda_package`. The unit test
/// `an_old_lock_may_have_the_wheel_of_a_tool_that_now_comes_from_conda` covers it.
fn has_migrated_tool_wheel(locked: &LockedPlatform, conda_package: &str, release: Version) -> bool {
    catalog::components()
        .filter(|component| component.entries().all(|part| part.kind == Kind::Tool))
        .filter(|component| component.conda == [conda_package])
        .filter_map(|component| catalog::wheel_name(component, release.major()))
        .any(|wheel| locked.wheels.iter().any(|package| package.name == wheel))
}

#[cfg(test)]
mod tests {
    use cudascout_base::{Arch, Platform};

    use super::*;

    #[test]
    fn an_old_lock_may_have_the_wheel_of_a_tool_that_now_comes_from_conda() {
        let release = Version::new(&[13, 0]);
        let order = PackageOrder::of(&[catalog::entry(Kind::Tool, "compute-sanitizer")], release);
        assert_eq!(order.conda(release), ["cuda-sanitizer-api", "cuda-version=13.0"]);

        let lock_with = |wheel: &str| LockedPlatform {
            platform: Platform::new(Os::Linux, Arch::X86_64),
            wheels: vec![ExactPackage { name: wheel.to_owned(), ..ExactPackage::default() }],
            conda: Vec::new(),
            gcc: Vec::new(),
        };
        assert!(order.is_met_by(&lock_with("nvidia-cuda-sanitizer-api"), release));
        assert!(!order.is_met_by(&lock_with("nvidia-cuda-nvcc"), release));
    }
}
