//! Installing a gcc from conda-forge, for a machine that has no host compiler that nvcc supports.

use std::path::PathBuf;

use cudascout_base::{Error, Os, Platform, Result, storage};
use cudascout_engine::{ExactPackage, Toolkit, Versions};
use cudascout_home::host_compiler::{GccNeed, HostChoice, Incompatibility, ManagedGcc};
use cudascout_store::disk::{self, Partial};

use crate::conda;
use crate::fetcher::Fetcher;
use crate::layer::Layer;
use crate::names::SYSROOT_PACKAGE;
use crate::set_aside::SetAside;

/// The gcc major to install by default. Every nvcc from 12.0 on supports it. A system whose own gcc
/// is too new also has a newer libstdc++, which runs the code that this gcc compiles.
const PREFERRED: u32 = 12;
/// The newest gcc major that every nvcc from 13.0 on supports.
const NEWEST_FROM_CUDA_13: u32 = 15;
/// The version of glibc in the installed gcc's sysroot. It is older than every version whose
/// headers clash with CUDA's.
const SYSROOT: &str = "2.28";

/// A function that resolves conda specs to exact packages.
pub type Solve<'a> = &'a dyn Fn(&[String]) -> Result<Vec<ExactPackage>>;

/// What an install did about the host compiler.
#[derive(Default)]
pub struct Outcome {
    /// The path of the g++ that was installed, and why it was needed.
    pub added: Option<(PathBuf, Incompatibility)>,
    pub repaired: Vec<PathBuf>,
}

/// Returns why the toolkit's nvcc needs a gcc from cudascout, or `None` if it does not.
/// `is_asked_for` means that the project lists `gcc`, and so gets one whatever the system has.
pub fn need_of(toolkit: &Toolkit, is_asked_for: bool) -> Option<GccNeed> {
    let toolkit = &toolkit.for_building();
    toolkit.tool("nvcc").ok()?;
    if is_asked_for {
        GccNeed::of_project(toolkit)
    } else {
        HostChoice::of_system(toolkit).gcc_need(toolkit)
    }
}

/// Installs a gcc that meets `need`, or repairs the one that is installed. If `locked` has the gcc
/// packages of a lock file, exactly those are installed.
pub fn ensure(
    fetcher: &Fetcher<'_>,
    need: Option<GccNeed>,
    cuda_major: u32,
    locked: Option<&[ExactPackage]>,
    set_aside: &mut SetAside,
) -> Result<Outcome> {
    let (system, Some(need)) = (fetcher.system, need) else { return Ok(Outcome::default()) };
    let folder = storage::compilers(system)?;
    let _lock = disk::lock_and_clean(&folder)?;

    let fitting = ManagedGcc::all(system).into_iter().find(|gcc| gcc.major <= need.newest_gcc);
    let solve = &|specs: &[String]| fetcher.solve(system.host(), cuda_major, specs);
    let packages = match (locked, &fitting) {
        (Some(locked), _) => locked.to_vec(),
        (None, Some(_)) => Vec::new(),
        (None, None) => nearest_to_preferred(system.host(), need.newest_gcc, solve)?,
    };
    let Some(gcc) = ManagedGcc::of(&packages, system)?.or(fitting) else {
        return Ok(Outcome::default());
    };
    if gcc.major > need.newest_gcc && need.reason == Incompatibility::ProjectListsGcc {
        let (major, newest) = (gcc.major, need.newest_gcc);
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
    let partial = Partial::new_in(&folder);
    Layer(partial.path().to_owned()).fetch_and_fill(fetcher, &packages, &gcc.folder)?;
    partial.publish(&gcc.folder)?;
    Ok(Outcome { added: Some((gcc.program("g++"), need.reason)), repaired: Vec::new() })
}

/// Resolves the gcc packages for a lock file or a download. The toolkit's headers are not available
/// yet, so the version is chosen from the CUDA major, within the project's own bounds `versions`.
pub fn resolve(
    platform: Platform,
    cuda_major: u32,
    versions: Option<&Versions>,
    solve: Solve<'_>,
) -> Result<Vec<ExactPackage>> {
    match (platform.os(), cuda_major, versions.filter(|versions| !versions.is_any())) {
        (Os::Windows, ..) | (_, ..12, _) => Ok(Vec::new()),
        // Every nvcc supports the preferred version, so it is chosen if the bounds allow it.
        (_, _, Some(versions)) => {
            let bounds = versions.for_conda();
            solve(&specs(platform, &format!(" {bounds},{PREFERRED}.*")))
                .or_else(|_| solve(&specs(platform, &format!(" {bounds}"))))
        }
        (_, 12, None) => nearest_to_preferred(platform, PREFERRED, solve),
        _ => nearest_to_preferred(platform, NEWEST_FROM_CUDA_13, solve),
    }
}

/// Resolves the preferred gcc version, or else the nearest one that conda-forge has, up to
/// `newest`.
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

/// Returns whether a locked toolkit needs the gcc of its lock file, and that gcc is not installed.
pub fn lacks_gcc(toolkit: &Toolkit) -> bool {
    let locked =
        toolkit.locked().and_then(|lock| ManagedGcc::of(&lock.gcc, toolkit.system()).ok()?);
    let is_asked_for = toolkit.project().is_some_and(|project| project.needs.gcc().is_some());
    locked.is_some_and(|gcc| !gcc.folder.exists()) && need_of(toolkit, is_asked_for).is_some()
}
