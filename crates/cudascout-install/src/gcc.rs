//! A host compiler, for a machine where none fits.

use std::path::PathBuf;

use cudascout_base::{Error, Os, Platform, Result, storage};
use cudascout_engine::{ExactPackage, Toolkit, Versions};
use cudascout_home::host_compiler::{HostChoice, Lack, ManagedGcc, Unfit};
use cudascout_store::disk::{self, Partial};

use crate::conda;
use crate::fetcher::Fetcher;
use crate::layer::Layer;
use crate::names::SYSROOT_PACKAGE;
use crate::set_aside::SetAside;

/// Every nvcc from 12.0 takes it. A system whose gcc is too new has a newer C++ library, which
/// runs what this one compiles.
const PREFERRED: u32 = 12;
/// The newest that every nvcc from 13.0 takes.
const NEWEST_FROM_CUDA_13: u32 = 15;
/// The glibc whose headers it compiles with. It predates every clash with CUDA's.
const SYSROOT: &str = "2.28";

/// Gives the conda packages for some specs.
pub type Solve<'a> = &'a dyn Fn(&[String]) -> Result<Vec<ExactPackage>>;

/// What became of the host compiler.
#[derive(Default)]
pub struct Outcome {
    /// The one that was added, and why.
    pub added: Option<(PathBuf, Unfit)>,
    pub repaired: Vec<PathBuf>,
}

/// Why a toolkit's nvcc needs a gcc of ours, if it does. `is_asked_for` says that the project wants one anyway.
pub fn lack_of(toolkit: &Toolkit, is_asked_for: bool) -> Option<Lack> {
    let toolkit = &toolkit.for_building();
    toolkit.tool("nvcc").ok()?;
    match is_asked_for {
        true => Lack::of_project(toolkit),
        false => HostChoice::of_system(toolkit).lack(toolkit),
    }
}

/// Adds a gcc for a `lack`, or repairs the one that is there. `locked` is the packages of a lock, which are then the
/// only ones to install.
pub fn ensure(
    fetcher: &Fetcher<'_>,
    lack: Option<Lack>,
    cuda_major: u32,
    locked: Option<&[ExactPackage]>,
    set_aside: &mut SetAside,
) -> Result<Outcome> {
    let (system, Some(lack)) = (fetcher.system, lack) else { return Ok(Outcome::default()) };
    let folder = storage::compilers(system)?;
    let _lock = disk::take_over(&folder)?;

    let fitting = ManagedGcc::all(system).into_iter().find(|gcc| gcc.major <= lack.newest_gcc);
    let solve = &|specs: &[String]| fetcher.solve(system.host(), cuda_major, specs);
    let packages = match (locked, &fitting) {
        (Some(locked), _) => locked.to_vec(),
        (None, Some(_)) => Vec::new(),
        (None, None) => nearest_to_preferred(system.host(), lack.newest_gcc, solve)?,
    };
    let Some(gcc) = ManagedGcc::of(&packages, system)?.or(fitting) else {
        return Ok(Outcome::default());
    };
    if gcc.major > lack.newest_gcc && lack.reason == Unfit::NotTheProjects {
        let (major, newest) = (gcc.major, lack.newest_gcc);
        return Err(Error::unsupported(format!(
            "the project needs gcc {major}, and its nvcc supports gcc up to {newest}"
        ))
        .with_help(format!("ask for one that it supports: cudascout add 'gcc<={newest}'")));
    }
    if gcc.folder.exists() {
        return Ok(Outcome {
            added: None,
            repaired: Layer(gcc.folder).repair(fetcher, &folder, set_aside)?,
        });
    }
    let partial = Partial::within(&folder);
    Layer(partial.path().to_owned()).fetch_and_fill(fetcher, &packages, &gcc.folder)?;
    partial.publish(&gcc.folder)?;
    Ok(Outcome { added: Some((gcc.program("g++"), lack.reason)), repaired: Vec::new() })
}

/// The packages of a gcc for a CUDA major, chosen without the toolkit's headers to ask. `versions` are the
/// project's own bounds.
pub fn resolve(
    platform: Platform,
    cuda_major: u32,
    versions: Option<&Versions>,
    solve: Solve<'_>,
) -> Result<Vec<ExactPackage>> {
    match (platform.os(), cuda_major, versions.filter(|versions| !versions.is_any())) {
        (Os::Windows, ..) | (_, ..12, _) => Ok(Vec::new()),
        // The preferred one suits every nvcc, so it is taken if the bounds allow it.
        (_, _, Some(versions)) => {
            let bounds = versions.for_conda();
            solve(&specs(platform, &format!(" {bounds},{PREFERRED}.*")))
                .or_else(|_| solve(&specs(platform, &format!(" {bounds}"))))
        }
        (_, 12, None) => nearest_to_preferred(platform, PREFERRED, solve),
        _ => nearest_to_preferred(platform, NEWEST_FROM_CUDA_13, solve),
    }
}

/// The preferred version, or else the nearest to it that conda-forge has and nvcc takes.
fn nearest_to_preferred(
    platform: Platform,
    newest: u32,
    solve: Solve<'_>,
) -> Result<Vec<ExactPackage>> {
    let of_major = |major: u32| solve(&specs(platform, &format!("={major}")));
    let first = PREFERRED.min(newest);
    of_major(first)
        .or_else(|error| (first + 1..=newest).find_map(|major| of_major(major).ok()).ok_or(error))
}

fn specs(platform: Platform, versions: &str) -> [String; 2] {
    let subdir = conda::subdir(platform);
    [
        format!("{}{subdir}{versions}", ManagedGcc::PACKAGE),
        format!("{SYSROOT_PACKAGE}{subdir}={SYSROOT}"),
    ]
}

/// Whether a locked toolkit needs the gcc of its lock, and that is not installed.
pub fn lacks_gcc(toolkit: &Toolkit) -> bool {
    let locked =
        toolkit.locked().and_then(|lock| ManagedGcc::of(&lock.gcc, toolkit.system()).ok()?);
    let is_asked_for = toolkit.project().is_some_and(|project| project.needs.gcc().is_some());
    locked.is_some_and(|gcc| !gcc.folder.exists()) && lack_of(toolkit, is_asked_for).is_some()
}
