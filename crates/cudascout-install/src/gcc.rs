//! A host compiler, for a machine where none fits.

use std::path::PathBuf;

use cudascout_base::{Os, Platform, Result, System, storage};
use cudascout_engine::prelude::*;
use cudascout_engine::{ExactPackage, Toolkit};
use cudascout_home::host_compiler::{HostChoice, ManagedGcc, Unfit};
use cudascout_store::disk::{self, Partial};

use crate::conda;
use crate::layer::Layer;

/// Every nvcc from 12.0 takes it. A system whose gcc is too new has a newer C++ library, which
/// runs what this one compiles.
const PREFERRED: u32 = 12;
/// The newest that every nvcc from 13.0 takes.
const NEWEST_FROM_CUDA_13: u32 = 15;
/// The glibc whose headers it compiles with. It predates every clash with CUDA's.
const SYSROOT: &str = "2.28";

/// What became of the host compiler.
#[derive(Default)]
pub struct Outcome {
    /// The one that was added, and why.
    pub added: Option<(PathBuf, Unfit)>,
    pub repaired: Vec<PathBuf>,
}

/// Adds a gcc if the toolkit's nvcc has none to use, or repairs the one that it uses. `locked` is
/// the packages of a lock, which are then the only ones to install.
pub fn ensure(
    system: &System,
    toolkit: &Toolkit,
    locked: Option<&[ExactPackage]>,
    announce: &dyn Fn(&str),
) -> Result<Outcome> {
    let toolkit = &toolkit.for_building();
    let lack = toolkit.tool("nvcc").ok().and_then(|_| HostChoice::of_system(toolkit).lack(toolkit));
    let Some(lack) = lack else { return Ok(Outcome::default()) };
    let folder = storage::compilers(system)?;
    let _lock = disk::take_over(&folder)?;

    let fitting = ManagedGcc::all(system).into_iter().find(|gcc| gcc.major <= lack.newest_gcc);
    let major = toolkit.cuda().map_or(0, |release| release.major());
    let packages = match (locked, &fitting) {
        (Some(locked), _) => locked.to_vec(),
        (None, Some(_)) => Vec::new(),
        (None, None) => solve(system, system.host(), major, lack.newest_gcc)?,
    };
    let Some(gcc) = ManagedGcc::of(&packages, system)?.or(fitting) else {
        return Ok(Outcome::default());
    };
    if gcc.folder.exists() {
        return Ok(Outcome { added: None, repaired: Layer(gcc.folder).repair(system, &folder)? });
    }
    announce(&format!("gcc {}", gcc.major));
    let partial = Partial::within(&folder);
    Layer(partial.path().to_owned()).fill(system, &packages, &gcc.folder)?;
    partial.publish(&gcc.folder)?;
    Ok(Outcome { added: Some((gcc.program("g++"), lack.reason)), repaired: Vec::new() })
}

/// The packages for a lock, which is made without the toolkit's headers to ask.
pub fn resolve(system: &System, platform: Platform, cuda_major: u32) -> Result<Vec<ExactPackage>> {
    match (platform.os(), cuda_major) {
        (Os::Linux, 12) => solve(system, platform, cuda_major, PREFERRED),
        (Os::Linux, 13..) => solve(system, platform, cuda_major, NEWEST_FROM_CUDA_13),
        _ => Ok(Vec::new()),
    }
}

/// The preferred version, or else the nearest to it that conda-forge has and nvcc takes.
fn solve(
    system: &System,
    platform: Platform,
    cuda_major: u32,
    newest: u32,
) -> Result<Vec<ExactPackage>> {
    let subdir = conda::subdir(platform);
    let of_major = |major: u32| {
        let specs = [
            format!("{}{subdir}={major}", ManagedGcc::PACKAGE),
            format!("sysroot_{subdir}={SYSROOT}"),
        ];
        conda::solve(system, platform, cuda_major, &specs)
    };
    let first = PREFERRED.min(newest);
    of_major(first)
        .or_else(|error| (first + 1..=newest).find_map(|major| of_major(major).ok()).ok_or(error))
}
