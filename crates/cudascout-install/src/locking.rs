//! Resolving the components that a project needs to the exact packages of its lock file.

use std::panic::resume_unwind;
use std::thread;

use cudascout_base::{Arch, Error, Os, Platform, Result, System, Version};
use cudascout_engine::{ExactPackage, Lock, LockedPlatform, Need, Needs};
use cudascout_home::host_compiler::ManagedGcc;

use crate::fetcher::OnProgress;
use crate::order::{self, PackageOrder};
use crate::{conda, gcc, wheels};

const PLATFORMS: [Platform; 3] = [
    Platform::new(Os::Linux, Arch::X86_64),
    Platform::new(Os::Linux, Arch::Aarch64),
    Platform::new(Os::Windows, Arch::X86_64),
];

/// Which locked packages to update to their newest versions.
#[derive(Default)]
pub enum Update {
    /// No package, unless its locked version is outside the bounds in `cudascout.toml`, such as
    /// `cudnn>=9.8`.
    #[default]
    Nothing,
    /// Only the packages of these components, such as cuDNN.
    Only(Vec<Need>),
    /// Every package, and the CUDA release too, as far as the project allows.
    Everything,
}

impl Update {
    pub(crate) fn includes_release(&self) -> bool {
        matches!(self, Self::Everything)
    }
}

/// Resolves the components in `cudascout.toml` to the exact packages for `cudascout.lock`.
pub struct Resolver<'a> {
    pub system: &'a System,
    pub needs: &'a Needs,
    /// The existing lock file, if `cudascout.toml` still allows its CUDA release. Its package
    /// versions are kept where possible.
    pub old: Option<&'a Lock>,
    pub update: &'a Update,
    pub on_progress: OnProgress<'a>,
}

impl Resolver<'_> {
    /// Resolves the lock for a CUDA version that starts with `version`.
    ///
    /// It fails if this machine's platform cannot be resolved. If another platform cannot, the
    /// error is returned beside the lock, and that platform keeps its old packages if the release
    /// is unchanged.
    pub fn resolve(&self, mut version: Version) -> Result<(Lock, Vec<Error>)> {
        let host = self.system.host();
        let earlier = self.old.iter().flat_map(|old| &old.platforms).map(|locked| locked.platform);
        let mut others = Vec::new();
        for other in PLATFORMS.into_iter().chain(earlier) {
            if other != host && !others.contains(&other) {
                others.push(other);
            }
        }
        // This machine's platform is resolved first, and fixes the exact version for the others.
        let (mut platforms, mut unresolved) =
            (vec![self.resolve_platform(host, &mut version)?], Vec::new());
        let outcomes = thread::scope(|scope| {
            let start =
                |&other| scope.spawn(move || self.resolve_platform(other, &mut { version }));
            let threads = Vec::from_iter(others.iter().map(start));
            Vec::from_iter(
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))),
            )
        });
        for (platform, outcome) in others.into_iter().zip(outcomes) {
            match outcome {
                Ok(locked) => platforms.push(locked),
                Err(error) => {
                    let kept = self
                        .old
                        .filter(|old| old.cuda == version)
                        .and_then(|old| old.platform(platform));
                    let state =
                        if kept.is_some() { "keeps its old packages" } else { "has no packages" };
                    unresolved.push(
                        error.prefixed_with(format_args!("the lock file {state} for {platform}")),
                    );
                    platforms.extend(kept.cloned());
                }
            }
        }
        platforms.sort_by_key(|locked| locked.platform.to_string());
        Ok((Lock { cuda: version, needs: self.needs.clone(), platforms }, unresolved))
    }

    /// Resolves the packages of one platform. A partial `version`, such as `13.0`, is replaced by
    /// the full version of the resolved wheels.
    fn resolve_platform(
        &self,
        platform: Platform,
        version: &mut Version,
    ) -> Result<LockedPlatform> {
        let order = order_for(self.needs, *version, platform)?;
        let earlier = if self.update.includes_release() {
            None
        } else {
            self.old.and_then(|old| old.platform(platform))
        };
        let unpinned_needs = self.unpinned_needs(earlier, *version);
        if let Some((old, locked)) = self.old.zip(earlier)
            && unpinned_needs.is_empty()
            && order_for(&old.needs, *version, platform)? == order
            && order.is_met_by(locked, *version)
        {
            return Ok(locked.clone());
        }
        (self.on_progress)(&format!(
            "fetching the list of packages for CUDA {version} on {platform}"
        ));

        let packages_of = |need: &Need| {
            need.part.map(|part| order::packages_of(part, *version)).unwrap_or_default()
        };
        let unpinned_packages = Vec::from_iter(unpinned_needs.iter().flat_map(packages_of));
        let (mut wheel_constraints, mut conda_constraints) = (Vec::new(), Vec::new());
        for need in self.needs.all().filter(|need| !need.versions.is_any()) {
            for name in packages_of(&need) {
                wheel_constraints.push(format!("{name} {}", need.versions.for_wheels()));
                conda_constraints.push(format!("{name} {}", need.versions.for_conda()));
            }
        }
        let pinned = earlier.iter().flat_map(|locked| locked.wheels.iter().chain(&locked.conda));
        for ExactPackage { name, version, build, .. } in
            pinned.filter(|package| !unpinned_packages.contains(&package.name))
        {
            let list =
                if build.is_empty() { &mut wheel_constraints } else { &mut conda_constraints };
            list.push(format!("{name} =={version} {build}"));
        }

        let wheels = wheels::resolve(
            self.system,
            platform,
            &order.wheels(*version, false),
            &wheel_constraints,
        )?;
        *version = wheels::version_of(&wheels).unwrap_or(*version);
        let solve = |specs: &[String], constraints: &[String]| {
            conda::solve(self.system, platform, version.major(), specs, constraints)
        };
        let conda = match order.conda(*version) {
            specs if specs.is_empty() => Vec::new(),
            specs => solve(&specs, &conda_constraints)?,
        };
        // The only need that is not a part of CUDA is `gcc`.
        let keeps_gcc = unpinned_needs.iter().all(|need| need.part.is_some());
        let gcc = match earlier {
            Some(locked) if keeps_gcc => locked.gcc.clone(),
            _ => gcc::resolve(platform, version.major(), self.needs.gcc(), &|specs| {
                solve(specs, &[])
            })?,
        };
        Ok(LockedPlatform { platform, wheels, conda, gcc })
    }

    /// Returns the needs whose packages may change version: those being updated, and those whose
    /// bounds exclude the locked versions.
    fn unpinned_needs(&self, earlier: Option<&LockedPlatform>, cuda: Version) -> Vec<Need> {
        let is_out_of_bounds = |need: &Need| {
            earlier.is_some_and(|locked| {
                !is_within_bounds(locked, &Needs::from_iter([need.clone()]), cuda)
            })
        };
        let out_of_bounds = self.needs.all().filter(is_out_of_bounds);
        let updated = if let Update::Only(needs) = self.update { &needs[..] } else { &[] };
        out_of_bounds.chain(updated.iter().cloned()).collect()
    }
}

/// Returns whether the lock has packages for all its needs on `platform`. It may not, if resolving
/// failed for that platform.
pub fn is_complete_for(lock: &Lock, platform: Platform) -> bool {
    let order = order_for(&lock.needs, lock.cuda, platform);
    lock.platform(platform).zip(order.ok()).is_some_and(|(locked, order)| {
        order.is_met_by(locked, lock.cuda) && is_within_bounds(locked, &lock.needs, lock.cuda)
    })
}

/// Returns a platform that the lock lists but does not have all the packages for.
pub fn incomplete_platform(lock: &Lock) -> Option<Platform> {
    lock.platforms
        .iter()
        .map(|locked| locked.platform)
        .find(|platform| !is_complete_for(lock, *platform))
}

fn order_for(needs: &Needs, version: Version, platform: Platform) -> Result<PackageOrder> {
    let parts = order::wanted(&needs.parts, version, platform.os())?;
    Ok(PackageOrder::of(&[parts, order::with_compiler(version)].concat(), version))
}

/// Returns whether the locked packages of each need are within the need's version bounds.
fn is_within_bounds(locked: &LockedPlatform, needs: &Needs, cuda: Version) -> bool {
    needs.all().all(|need| {
        let gcc = || vec![format!("{}{}", ManagedGcc::PACKAGE, conda::subdir(locked.platform))];
        let names = need.part.map_or_else(gcc, |part| order::packages_of(part, cuda));
        let packages = locked.wheels.iter().chain(&locked.conda).chain(&locked.gcc);
        let mut versions = packages
            .filter(|package| names.contains(&package.name))
            .filter_map(|package| Version::find_in(&package.version));
        versions.all(|version| need.versions.allows(version))
    })
}
