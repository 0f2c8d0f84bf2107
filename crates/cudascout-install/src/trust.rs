//! Deciding which packages of a lock file to install.
//!
//! `run` installs a checkout's lock without asking, and the checkout may be untrusted. Since anyone
//! can publish a package, `run` accepts only the packages in cudascout's catalog and their
//! dependencies.

use std::collections::HashSet;

use cudascout_base::{Error, Result};
use cudascout_catalog::{self as catalog, wheel_name};
use cudascout_engine::{ExactPackage, Lock};
use cudascout_home::host_compiler::ManagedGcc;

use crate::names::{CONDA_COMPILER, CONDA_RELEASE, METAPACKAGE, SYSROOT_PACKAGE};
use crate::store::Manifest;

/// The conda platforms for which cudascout installs a gcc.
const GCC_SUBDIRS: [&str; 2] = ["linux-64", "linux-aarch64"];

/// Returns `packages` without the Python libraries. A wheel such as CUTLASS's depends on some, but
/// a toolkit does not need them, and they would tie a lock to one Python version.
pub fn without_python_libraries(packages: &[ExactPackage]) -> Vec<ExactPackage> {
    packages.iter().filter(|package| is_for_toolkit(package)).cloned().collect()
}

/// Fetches the packages that are in the catalog, then repeatedly those that a fetched package
/// depends on. Fails, without downloading it, if any other package is left.
pub fn fetch_trusted(
    packages: &[ExactPackage],
    fetch: &dyn Fn(&[ExactPackage]) -> Result<Vec<Manifest>>,
) -> Result<Vec<Manifest>> {
    let mut manifests = vec![None; packages.len()];
    let mut required = HashSet::new();
    loop {
        let is_allowed =
            |package: &ExactPackage| is_in_catalog(package) || required.contains(&package.name);
        let is_next = |&index: &usize| {
            manifests[index].is_none()
                && is_allowed(&packages[index])
                && is_for_toolkit(&packages[index])
        };
        let next = Vec::from_iter((0..packages.len()).filter(is_next));
        if next.is_empty() {
            return match packages
                .iter()
                .find(|package| is_for_toolkit(package) && !is_allowed(package))
            {
                Some(untrusted) => Err(refusal(untrusted)),
                None => Ok(manifests.into_iter().flatten().collect()),
            };
        }
        let fetched = fetch(&Vec::from_iter(next.iter().map(|&index| packages[index].clone())))?;
        for (index, manifest) in next.into_iter().zip(fetched) {
            required.extend(manifest.depends.iter().cloned());
            manifests[index] = Some(manifest);
        }
    }
}

/// Returns whether a package belongs in a toolkit, rather than being a Python library.
pub fn is_for_toolkit(package: &ExactPackage) -> bool {
    package.is_conda() || package.name.starts_with("nvidia-") || is_in_catalog(package)
}

fn is_in_catalog(package: &ExactPackage) -> bool {
    let name = &*package.name;
    if !package.is_conda() {
        let has_this_wheel =
            |component| wheel_name(component, u32::MAX).is_some_and(|wheel| wheel == name);
        let is_suffixed = name
            .split('-')
            .any(|word| word.strip_prefix("cu").is_some_and(|major| major.parse::<u32>().is_ok()));
        // Anyone could register a name with a CUDA major that NVIDIA has not released yet, such as
        // `-cu99`.
        let newest = catalog::compat::RELEASES.last().map_or(0, |release| release.cuda().major());
        let is_versioned_wheel = catalog::component_of_wheel(name)
            .is_some_and(|(_, major)| (11..=newest).contains(&major));
        return name == METAPACKAGE
            || is_versioned_wheel
            || !is_suffixed && catalog::components().any(has_this_wheel);
    }
    let stem = name.strip_suffix("-dev").or(name.strip_suffix("-static")).unwrap_or(name);
    let is_gcc_package =
        |prefix| name.strip_prefix(prefix).is_some_and(|subdir| GCC_SUBDIRS.contains(&subdir));
    [CONDA_COMPILER, CONDA_RELEASE].contains(&name)
        || [ManagedGcc::PACKAGE, SYSROOT_PACKAGE].into_iter().any(is_gcc_package)
        || catalog::components().any(|component| component.conda.contains(&stem))
}

fn refusal(package: &ExactPackage) -> Error {
    let message = format!(
        "{} names `{}`, which is neither a CUDA package nor a dependency of one",
        Lock::FILE,
        package.name
    );
    Error::unsupported(message)
        .with_help("if you trust this checkout, run `cudascout install --locked`".to_owned())
}
