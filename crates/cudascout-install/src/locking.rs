//! Resolving a project's lock, writing it, and installing from it.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use cudascout_base::{Arch, Error, Os, Platform, Result, System, Version, storage};
use cudascout_catalog::Entry;
use cudascout_engine::prelude::*;
use cudascout_engine::{ExactPackage, Lock, LockedPlatform, Project};
use cudascout_store::Digest;
use cudascout_store::disk::{self, Partial};

use crate::installed::Installed;
use crate::layer::Layer;
use crate::order::{self, Order};
use crate::{conda, gcc, toolkit, wheels};

const PLATFORMS: [Platform; 3] = [
    Platform::new(Os::Linux, Arch::X86_64),
    Platform::new(Os::Linux, Arch::Aarch64),
    Platform::new(Os::Windows, Arch::X86_64),
];
/// In a locked toolkit: a file for each project that installed it, which holds the project's folder.
pub const PROJECTS: &str = "cudascout-projects";

/// The lock for a version that starts like `version`. This machine's platform must resolve; another
/// that does not is left out, and its error is given. What `old` has of the same release stays pinned.
pub fn resolve(
    system: &System,
    project: &Project,
    mut version: Version,
    old: Option<&Lock>,
) -> Result<(Lock, Vec<Error>)> {
    let old = old.filter(|old| project.allows(old));
    let (mut platforms, mut unresolved) = (Vec::new(), Vec::new());
    // The first fixes the version for the others.
    for platform in [system.host()]
        .into_iter()
        .chain(PLATFORMS.into_iter().filter(|other| *other != system.host()))
    {
        let earlier = old.and_then(|old| Some((&old.need[..], old.platform(platform)?)));
        match resolve_platform(system, &project.need, platform, &mut version, earlier) {
            Ok(locked) => platforms.push(locked),
            Err(error) if platform == system.host() => return Err(error),
            Err(error) => {
                unresolved.push(error.within(format_args!("the lock has nothing for {platform}")))
            }
        }
    }
    platforms.sort_by_key(|locked| locked.platform.to_string());
    Ok((Lock { cuda: version, need: project.need.clone(), platforms }, unresolved))
}

/// Makes `version` whole. `earlier` is what was needed before, and what that was locked to.
fn resolve_platform(
    system: &System,
    need: &[Entry],
    platform: Platform,
    version: &mut Version,
    earlier: Option<(&[Entry], &LockedPlatform)>,
) -> Result<LockedPlatform> {
    let order_for = |need| {
        order::wanted(need, *version, platform.os())
            .map(|parts| Order::of(&[parts, order::with_compiler(*version)].concat(), *version))
    };
    let order = order_for(need)?;
    let (mut wheel_pins, mut conda_pins) = (Vec::new(), Vec::new());
    if let Some((before, locked)) = earlier {
        if order_for(before)? == order {
            return Ok(locked.clone());
        }
        // A pin also asks for its package, so after a need is dropped they would keep too much.
        if before.iter().all(|part| need.contains(part)) {
            wheel_pins.extend(
                locked.wheels.iter().map(|wheel| format!("{}=={}", wheel.name, wheel.version)),
            );
            conda_pins.extend(
                locked
                    .conda
                    .iter()
                    .map(|old| format!("{} =={} {}", old.name, old.version, old.build)),
            );
        }
    }

    let wheels =
        wheels::resolve(system, platform, &[order.wheels(*version, false), wheel_pins].concat())?;
    *version = version_of(&wheels).unwrap_or(*version);
    let conda = match order.conda(*version) {
        specs if specs.is_empty() => Vec::new(),
        specs => conda::solve(system, platform, version.major(), &[specs, conda_pins].concat())?,
    };
    let kept = earlier.map(|(_, locked)| Ok(locked.gcc.clone()));
    let gcc = kept.unwrap_or_else(|| gcc::resolve(system, platform, version.major()))?;
    Ok(LockedPlatform { platform, wheels, conda, gcc })
}

/// The toolkit's version, by its metapackage.
fn version_of(wheels: &[ExactPackage]) -> Option<Version> {
    Version::within(&wheels.iter().find(|wheel| wheel.name == wheels::METAPACKAGE)?.version)
}

/// Why `--locked` cannot be met.
pub fn refusal(project: &Project, lock: Option<&Lock>, system: &System) -> Error {
    let file = project.lock_file();
    let error = match lock.map(|lock| project.check(lock)) {
        None => Error::not_found(format!("{} does not exist", file.display())),
        Some(Err(error)) => error,
        Some(Ok(())) => {
            Error::not_found(format!("{} has no packages for {}", file.display(), system.host()))
        }
    };
    error.with_help("run `cudascout install` without --locked, and commit the lock file".to_owned())
}

pub fn write(file: &Path, lock: &Lock) -> Result<()> {
    let list = |words: &mut dyn Iterator<Item = &str>| {
        Vec::from_iter(words.map(|word| format!("\"{word}\""))).join(", ")
    };
    let mut text = format!(
        "# Written by `cudascout install`. Commit it, and do not edit it.\nversion = {}\ncuda = \"{}\"\nneed = [{}]\n",
        Lock::FORMAT,
        lock.cuda,
        list(&mut lock.need.iter().map(|need| need.need_name())),
    );
    for LockedPlatform { platform, wheels, conda, gcc } in &lock.platforms {
        _ = writeln!(text, "\n[platform.{platform}]");
        for (key, packages) in [("wheels", wheels), ("conda", conda), ("gcc", gcc)]
            .iter()
            .filter(|(_, list)| !list.is_empty())
        {
            _ = writeln!(text, "{key} = [");
            for ExactPackage { name, version, build, subdir, format, sha256 } in *packages {
                let fields = [
                    ("name", name),
                    ("version", version),
                    ("build", build),
                    ("subdir", subdir),
                    ("format", format),
                ];
                let fields = fields.iter().filter(|(_, value)| !value.is_empty());
                let fields =
                    String::from_iter(fields.map(|(key, value)| format!("{key} = \"{value}\", ")));
                let hashes = list(&mut sha256.iter().map(String::as_str));
                let hashes = if sha256.len() == 1 { hashes } else { format!("[{hashes}]") };
                _ = writeln!(text, "    {{ {fields}sha256 = {hashes} }},");
            }
            text += "]\n";
        }
    }
    disk::rewrite(file, text.as_bytes())
}

/// Installs or repairs the toolkit of a lock that has this platform, and its gcc if that is needed.
pub fn install(
    system: &System,
    project: &Project,
    lock: &Lock,
    announce: &dyn Fn(&str),
) -> Result<Installed> {
    let locked =
        lock.platform(system.host()).ok_or_else(|| refusal(project, Some(lock), system))?;
    if let Some(held) = version_of(&locked.wheels).filter(|held| !held.starts_like(&lock.cuda)) {
        let message = format!(
            "{} says CUDA {}, but has the packages of {held}",
            project.lock_file().display(),
            lock.cuda
        );
        return Err(Error::invalid(message).with_help(Lock::IF_SPOILT.to_owned()));
    }
    let (folder, root) = (storage::locked_toolkits(system)?, locked.toolkit(system)?);
    let _lock = disk::take_over(&folder)?;

    let is_new = !root.exists();
    let partial = Partial::within(&folder);
    let fill = |name: &str, packages: &[ExactPackage]| match packages.is_empty()
        || root.join(name).exists()
    {
        true => Ok(()),
        false => {
            disk::create_folder(partial.path())?;
            Layer(partial.path().join(name)).fill(system, packages, &root.join(name))
        }
    };
    let mut repaired = Vec::new();
    for layer in Layer::all_in(&root) {
        repaired.extend(layer.repair(system, &folder)?);
    }
    if is_new {
        announce(&format!("CUDA {}", lock.cuda));
    }
    toolkit::both(|| fill("1", &locked.wheels), || fill("2", &locked.conda))?;

    let gcc = |root: &Path| {
        gcc::ensure(system, &toolkit::select(system, root)?, Some(&locked.gcc), announce)
    };
    let wanted = order::wanted(&lock.need, lock.cuda, system.host().os())?;
    let gcc = if is_new {
        toolkit::check(system, partial.path(), &wanted)?;
        let gcc = gcc(partial.path())?;
        partial.publish(&root).map(|()| gcc)?
    } else {
        repaired.extend(toolkit::move_layers(partial.path(), &root)?);
        let help = format!("remove {}, and install again", root.display());
        toolkit::check(system, &root, &wanted).map_err(|error| error.with_help(help))?;
        gcc(&root)?
    };
    note_user(&root, &project.folder)?;
    Ok(Installed::new(toolkit::select(system, &root)?, is_new, repaired, gcc))
}

fn note_user(toolkit: &Path, project: &Path) -> Result<()> {
    let file = toolkit.join(PROJECTS).join(Digest::default().text(project).hex());
    if file.exists() {
        return Ok(());
    }
    disk::create_folder(&toolkit.join(PROJECTS))?;
    disk::write(&file, project.as_os_str().as_encoded_bytes())
}

/// Whether any project that installed a locked toolkit, or that has a home, may still lead to it.
pub fn is_in_use(system: &System, toolkit: &Path) -> bool {
    let leads_here = |project: &Path| match Lock::read(&project.join(Lock::FILE)) {
        Ok(lock) => {
            let mut platforms = lock.iter().flat_map(|lock| &lock.platforms);
            platforms.any(|locked| locked.toolkit(system).is_ok_and(|root| root == toolkit))
        }
        Err(_) => true,
    };
    // If a project's record or lock cannot be read, assume that it still uses the toolkit.
    let names_one = |(file, _): (PathBuf, _)| {
        std::fs::read_to_string(file).map_or(true, |project| leads_here(project.as_ref()))
    };
    let with_homes = storage::homes(system).map(|homes| cudascout_home::owners_of_homes(&homes));
    disk::walk(&toolkit.join(PROJECTS)).into_iter().any(names_one)
        || with_homes.unwrap_or_default().iter().any(|owner| leads_here(owner))
}
