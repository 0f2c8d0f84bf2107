//! The `Requires-Dist` lines for the CUDA libraries that a wheel uses.

use std::collections::BTreeMap;

use cudascout_base::{Platform, Result, Version};
use cudascout_catalog::{self as catalog, Versioning};
use cudascout_inspect::{provided_by, torch};
use cudascout_wheel::{Requirement, Wheel};

use super::torch::TorchUse;
use super::uses::{CudaUses, UsedLibrary};

/// Adds the platform marker. It names no processor, so that a release's x86-64 and Arm wheels keep
/// the same metadata, as uv and Poetry assume.
pub fn for_linux(requirement: &str) -> String {
    format!("{requirement}; sys_platform == \"linux\"")
}

/// Returns the requirements to add, one for each of NVIDIA's wheels. What `wheel` already requires
/// is never changed.
pub fn for_cuda(
    wheel: &Wheel,
    platform: Platform,
    uses: &CudaUses,
    torch: Option<&TorchUse>,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>> {
    let declared = wheel.requirements(platform)?;
    let Some(major) = uses.major else { return Ok(Vec::new()) };
    let mut added = BTreeMap::new();
    for library in uses.libraries.values() {
        let component = library.entry.component;
        let Some(name) = catalog::wheel_name(component, major) else { continue };
        let comes_with_torch = torch.is_some() && torch::brings(component);
        // NCCL's and cuDNN's wheels for two majors overwrite each other, so PyTorch alone picks those.
        if comes_with_torch && component.is_add_on() {
            continue;
        }
        let bounds = Bounds::of(library, major, comes_with_torch);
        let provides = |requirement: &Requirement| {
            provided_by(requirement).iter().any(|it| it.is(component, Some(major)))
        };
        // A library that is only opened, and that an extra offers, is meant to be optional.
        let is_optional = library.is_only_opened
            && declared.iter().any(|(requirement, extra)| extra.is_some() && provides(requirement));
        let mut required = declared.iter().filter(|(_, extra)| extra.is_none()).map(|it| &it.0);
        let is_settled = required.any(|requirement| {
            if requirement.name == name {
                bounds.is_settled_by(requirement, library, warnings)
            } else {
                // That package pins each component exactly, so a bound of ours could only conflict.
                let is_provider = requirement.name == "cuda-toolkit" && provides(requirement);
                warnings.extend(is_provider.then(|| older_toolkit(requirement, library)).flatten());
                is_provider
            }
        });
        if is_optional || is_settled {
            continue;
        }
        if bounds.lowest.is_none() && !comes_with_torch {
            warnings.push(format!(
                "the version of {} cannot be read, so {name} gets no bounds",
                library.entry
            ));
        }
        // Of the libraries in one wheel, only `libnvToolsExt` has bounds of its own.
        if catalog::first_wheel_without(library.entry).is_some() || !added.contains_key(&name) {
            added.insert(name.clone(), format!("{name}{bounds}"));
        }
    }
    Ok(added.into_values().collect())
}

/// Returns a warning if a requirement on `cuda-toolkit` allows only releases before the build's.
fn older_toolkit(requirement: &Requirement, library: &UsedLibrary) -> Option<String> {
    let built = library.built_against.as_ref()?.cuda()?.release();
    let is_allowed = requirement.allows_release(built) || requirement.floor() > Some(built);
    (built.minor().is_some() && !is_allowed)
        .then(|| format!("the wheel requires {requirement}, but was built against CUDA {built}"))
}

/// The versions of one of NVIDIA's wheels that can stand in for the build's copy.
struct Bounds {
    lowest: Option<Version>,
    below: Option<Version>,
}

impl Bounds {
    /// NVIDIA keeps a library compatible within its major, but only forwards: code may call what
    /// its own release added. cuBLAS and the other maths libraries add functions in their third
    /// number, and the rest in their second.
    ///
    /// PyTorch pins exact versions, so for what it brings only the major is bounded.
    fn of(library: &UsedLibrary, major: u32, comes_with_torch: bool) -> Self {
        let versioning = library.entry.component.versioning;
        let of_release = (versioning == Versioning::Release).then(|| Version::new(&[major]));
        let version = library.version().or(of_release);
        let significant = match versioning {
            _ if comes_with_torch => 1,
            Versioning::Own => 3,
            _ => 2,
        };
        let lowest =
            version.map(|it| Version::new(&it.numbers()[..it.numbers().len().min(significant)]));
        let next_major = version.map(|version| Version::new(&[version.major() + 1]));
        Self { lowest, below: catalog::first_wheel_without(library.entry).or(next_major) }
    }

    /// Whether the wheel's own requirement on the same package makes ours needless, or would
    /// conflict with it.
    fn is_settled_by(
        &self,
        declared: &Requirement,
        library: &UsedLibrary,
        warnings: &mut Vec<String>,
    ) -> bool {
        let Some((lowest, below)) = self.lowest.zip(self.below) else { return true };
        let starts_within = declared.floor().is_some_and(|floor| (lowest..below).contains(&floor));
        if starts_within && !declared.allows(&below.to_string()) {
            return true;
        }
        let version = library.version().unwrap_or(lowest);
        let is_conflict = !starts_within && !declared.allows(&version.to_string());
        if is_conflict {
            warnings.push(format!(
                "the wheel requires {declared}, but was built against {} {version}",
                library.entry
            ));
        }
        is_conflict
    }
}

impl std::fmt::Display for Bounds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.lowest.zip(self.below) {
            Some((lowest, below)) => write!(f, ">={lowest},<{below}"),
            None => Ok(()),
        }
    }
}
