//! Which packages of a lock are installed.
//!
//! `run` installs what a checkout's lock names without asking, and the checkout may be a stranger's. Anyone can
//! publish a package, so it then takes only those of our catalog, and those that they themselves depend on.

use std::collections::HashSet;

use cudascout_base::{Error, Result};
use cudascout_catalog::{self as catalog, wheel_name};
use cudascout_engine::{ExactPackage, Lock};
use cudascout_home::host_compiler::ManagedGcc;

use crate::names::{CONDA_COMPILER, CONDA_RELEASE, METAPACKAGE, SYSROOT_PACKAGE};
use crate::store::Manifest;

/// The subdirs for which conda-forge has a gcc that we use.
const GCC_SUBDIRS: [&str; 2] = ["linux-64", "linux-aarch64"];

/// The packages that a toolkit has any use for. A wheel such as CUTLASS's also requires Python libraries, which
/// would tie a lock to one version of Python.
pub fn without_python_libraries(packages: &[ExactPackage]) -> Vec<ExactPackage> {
    packages.iter().filter(|package| is_for_toolkit(package)).cloned().collect()
}

/// Fetches the catalog's packages first, and each other only when one that is already fetched depends on it.
pub fn fetch_only_what_the_catalog_leads_to(
    packages: &[ExactPackage],
    fetch: &dyn Fn(&[ExactPackage]) -> Result<Vec<Manifest>>,
) -> Result<Vec<Manifest>> {
    let mut manifests = vec![None; packages.len()];
    let mut required = HashSet::new();
    loop {
        let is_allowed =
            |package: &ExactPackage| is_in_catalog(package) || required.contains(&package.name);
        let is_next = |&at: &usize| {
            manifests[at].is_none() && is_allowed(&packages[at]) && is_for_toolkit(&packages[at])
        };
        let next = Vec::from_iter((0..packages.len()).filter(is_next));
        if next.is_empty() {
            return match packages
                .iter()
                .find(|package| is_for_toolkit(package) && !is_allowed(package))
            {
                Some(stranger) => Err(refusal(stranger)),
                None => Ok(manifests.into_iter().flatten().collect()),
            };
        }
        let fetched = fetch(&Vec::from_iter(next.iter().map(|&at| packages[at].clone())))?;
        for (at, manifest) in next.into_iter().zip(fetched) {
            required.extend(manifest.depends.iter().cloned());
            manifests[at] = Some(manifest);
        }
    }
}

pub fn is_for_toolkit(package: &ExactPackage) -> bool {
    package.is_conda() || package.name.starts_with("nvidia-") || is_in_catalog(package)
}

fn is_in_catalog(package: &ExactPackage) -> bool {
    let name = &*package.name;
    if !package.is_conda() {
        let is_portable_one =
            |component| wheel_name(component, u32::MAX).is_some_and(|own| own == name);
        let is_suffixed = name
            .split('-')
            .any(|word| word.strip_prefix("cu").is_some_and(|major| major.parse::<u32>().is_ok()));
        // A name with a major that NVIDIA has not reached is free for anyone to take.
        let newest = catalog::compat::RELEASES.last().map_or(0, |release| release.cuda().major());
        let is_versioned_one = catalog::component_of_wheel(name)
            .is_some_and(|(_, major)| (11..=newest).contains(&major));
        return name == METAPACKAGE
            || is_versioned_one
            || !is_suffixed && catalog::components().any(is_portable_one);
    }
    let stem = name.strip_suffix("-dev").or(name.strip_suffix("-static")).unwrap_or(name);
    let is_gccs =
        |start| name.strip_prefix(start).is_some_and(|subdir| GCC_SUBDIRS.contains(&subdir));
    [CONDA_COMPILER, CONDA_RELEASE].contains(&name)
        || [ManagedGcc::PACKAGE, SYSROOT_PACKAGE].into_iter().any(is_gccs)
        || catalog::components().any(|component| component.conda.contains(&stem))
}

fn refusal(package: &ExactPackage) -> Error {
    let message = format!(
        "{} names `{}`, which is no part of CUDA, and which no part needs",
        Lock::FILE,
        package.name
    );
    Error::unsupported(message)
        .with_help("if you trust this checkout, run `cudascout install --locked`".to_owned())
}
