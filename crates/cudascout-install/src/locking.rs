//! Resolving a project's lock.

use std::panic::resume_unwind;
use std::thread;

use cudascout_base::{Arch, Error, Os, Platform, Result, System, Version};
use cudascout_engine::{ExactPackage, Lock, LockedPlatform, Need, Needs};
use cudascout_home::host_compiler::ManagedGcc;

use crate::fetcher::Announce;
use crate::order::{self, Order};
use crate::{conda, gcc, wheels};

const PLATFORMS: [Platform; 3] = [
    Platform::new(Os::Linux, Arch::X86_64),
    Platform::new(Os::Linux, Arch::Aarch64),
    Platform::new(Os::Windows, Arch::X86_64),
];

/// Which locked packages move to their newest versions.
#[derive(Default)]
pub enum Update {
    /// None does, unless a need's versions have changed.
    #[default]
    Nothing,
    /// Those of these needs.
    Only(Vec<Need>),
    /// All do, and the release too, as far as the project allows.
    Everything,
}

impl Update {
    pub(crate) fn has_cuda(&self) -> bool {
        matches!(self, Self::Everything)
    }
}

/// Works out the lock for some needs.
pub struct Resolver<'a> {
    pub system: &'a System,
    pub needs: &'a Needs,
    /// The earlier lock, if it is of a release that the project still allows. Its versions stay where they can.
    pub old: Option<&'a Lock>,
    pub update: &'a Update,
    pub announce: Announce<'a>,
}

impl Resolver<'_> {
    /// The lock for a version that starts like `version`. This machine's platform must resolve. For another that
    /// does not, the error is given, and the platform keeps what it had.
    pub fn resolve(&self, mut version: Version) -> Result<(Lock, Vec<Error>)> {
        let host = self.system.host();
        let earlier = self.old.iter().flat_map(|old| &old.platforms).map(|locked| locked.platform);
        let mut others = Vec::new();
        for other in PLATFORMS.into_iter().chain(earlier) {
            others.extend((other != host && !others.contains(&other)).then_some(other));
        }
        // This machine's fixes the version for the others.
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
                        if kept.is_some() { "keeps its old packages" } else { "has nothing" };
                    unresolved.push(error.within(format_args!("the lock {state} for {platform}")));
                    platforms.extend(kept.cloned());
                }
            }
        }
        platforms.sort_by_key(|locked| locked.platform.to_string());
        Ok((Lock { cuda: version, needs: self.needs.clone(), platforms }, unresolved))
    }

    /// Makes `version` whole.
    fn resolve_platform(
        &self,
        platform: Platform,
        version: &mut Version,
    ) -> Result<LockedPlatform> {
        let order = order_for(self.needs, *version, platform)?;
        let earlier =
            self.old.filter(|_| !self.update.has_cuda()).and_then(|old| old.platform(platform));
        let freed = self.freed_needs(earlier, *version);
        if let Some((old, locked)) = self.old.zip(earlier)
            && freed.is_empty()
            && order_for(&old.needs, *version, platform)? == order
            && order.is_met_by(locked, *version)
        {
            return Ok(locked.clone());
        }
        (self.announce)(&format!("fetching the list of packages for CUDA {version} on {platform}"));

        let packages_of = |need: &Need| {
            need.part.map(|part| order::packages_of(part, *version)).unwrap_or_default()
        };
        let free = Vec::from_iter(freed.iter().flat_map(packages_of));
        let (mut for_wheels, mut for_conda) = (Vec::new(), Vec::new());
        for need in self.needs.all().filter(|need| !need.versions.is_any()) {
            for name in packages_of(&need) {
                for_wheels.push(format!("{name} {}", need.versions.for_wheels()));
                for_conda.push(format!("{name} {}", need.versions.for_conda()));
            }
        }
        let pinned = earlier.iter().flat_map(|locked| locked.wheels.iter().chain(&locked.conda));
        for ExactPackage { name, version, build, .. } in
            pinned.filter(|package| !free.contains(&package.name))
        {
            let list = if build.is_empty() { &mut for_wheels } else { &mut for_conda };
            list.push(format!("{name} =={version} {build}"));
        }

        let wheels =
            wheels::resolve(self.system, platform, &order.wheels(*version, false), &for_wheels)?;
        *version = wheels::version_of(&wheels).unwrap_or(*version);
        let solve = |specs: &[String], constraints: &[String]| {
            conda::solve(self.system, platform, version.major(), specs, constraints)
        };
        let conda = match order.conda(*version) {
            specs if specs.is_empty() => Vec::new(),
            specs => solve(&specs, &for_conda)?,
        };
        let gcc = match earlier.filter(|_| freed.iter().all(|need| need.part.is_some())) {
            Some(locked) => locked.gcc.clone(),
            None => gcc::resolve(platform, version.major(), self.needs.gcc(), &|specs| {
                solve(specs, &[])
            })?,
        };
        Ok(LockedPlatform { platform, wheels, conda, gcc })
    }

    /// The needs whose packages may move: those that are being updated, and those whose bounds rule the locked versions out.
    fn freed_needs(&self, earlier: Option<&LockedPlatform>, cuda: Version) -> Vec<Need> {
        let is_broken = |need: &Need| {
            earlier.is_some_and(|locked| {
                !is_within_bounds(locked, &Needs::from_iter([need.clone()]), cuda)
            })
        };
        let rebound = self.needs.all().filter(is_broken);
        let updated = if let Update::Only(needs) = self.update { &needs[..] } else { &[] };
        rebound.chain(updated.iter().cloned()).collect()
    }
}

/// Whether a lock has the packages of all its needs for a platform. One that could not be resolved may not.
pub fn serves(lock: &Lock, platform: Platform) -> bool {
    let order = order_for(&lock.needs, lock.cuda, platform);
    lock.platform(platform).zip(order.ok()).is_some_and(|(locked, order)| {
        order.is_met_by(locked, lock.cuda) && is_within_bounds(locked, &lock.needs, lock.cuda)
    })
}

/// A platform that the lock names, and does not serve.
pub fn unserved(lock: &Lock) -> Option<Platform> {
    lock.platforms.iter().map(|locked| locked.platform).find(|platform| !serves(lock, *platform))
}

fn order_for(needs: &Needs, version: Version, platform: Platform) -> Result<Order> {
    let parts = order::wanted(&needs.parts, version, platform.os())?;
    Ok(Order::of(&[parts, order::with_compiler(version)].concat(), version))
}

/// Whether the locked packages of each need are within its bounds.
fn is_within_bounds(locked: &LockedPlatform, needs: &Needs, cuda: Version) -> bool {
    needs.all().all(|need| {
        let gcc = || vec![format!("{}{}", ManagedGcc::PACKAGE, conda::subdir(locked.platform))];
        let names = need.part.map_or_else(gcc, |part| order::packages_of(part, cuda));
        let packages = locked.wheels.iter().chain(&locked.conda).chain(&locked.gcc);
        let mut versions = packages
            .filter(|package| names.contains(&package.name))
            .filter_map(|package| Version::within(&package.version));
        versions.all(|version| need.versions.allows(version))
    })
}
