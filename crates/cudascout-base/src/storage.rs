//! Where cudascout keeps what it writes. Each folder's name carries the version of its format.

use std::path::{Path, PathBuf};

use crate::{Error, Os, Result, System, files, vars};

const HOMES: &str = "homes-v1";
const TOOLKITS: &str = "toolkits-v1";
const LOCKED: &str = "locked-v1";
const COMPILERS: &str = "compilers-v1";
const STORE: &str = "store-v1";
const BUILDS: &str = "builds-v1";
const TOOLS: &str = "tools-v1";
const KERNELS: &str = "kernels-v3";
const QUEUE: &str = "queue-v1";
const SET_ASIDE: &str = "set-aside";

/// Beside the compiled kernels: those in earlier formats, which are only ever removed.
pub const OLD_KERNELS: [&str; 2] = ["kernels-v2", "kernels-v1"];
/// Ends the name of the copy of a home whose nvcc goes through the cache.
pub const CACHED_HOME: &str = "-cached";
/// Among the homes: starts the name of a folder of scripts that stand in for gcc and clang.
pub const HOST_STAND_INS: &str = "cuda-host-";
/// In such a folder: a link to the compiler behind each script.
pub const BEHIND_STAND_INS: &str = "plain";
/// In a home: the extension of a link to the program that a script of the same name starts.
pub const BEHIND_SCRIPT: &str = "real";
/// In a home: the record of the latest request that made it.
pub const HOME_RECORD: &str = "cudascout-request";

/// Homes are data, not cache, since users' builds point into them.
pub fn homes(system: &System) -> Result<PathBuf> {
    Ok(data(system)?.join(HOMES))
}

/// Where a user's own homes go if the data folder is read-only, as in an image that root filled.
pub fn spare_homes(system: &System) -> Option<PathBuf> {
    spare_for(&data(system).ok()?, system).map(|spare| spare.join(HOMES))
}

/// The folder of homes that `folder` would have, were it the data folder.
pub fn homes_below(folder: &Path) -> PathBuf {
    folder.join(HOMES)
}

/// What `cudascout install` puts in place: `<release>/<layer>/`, each layer a `site-packages` or a
/// conda prefix.
pub fn toolkits(system: &System) -> Result<PathBuf> {
    Ok(data(system)?.join(TOOLKITS))
}

/// The toolkits of lock files, in layers likewise. Each is named by a hash of its packages.
pub fn locked_toolkits(system: &System) -> Result<PathBuf> {
    Ok(data(system)?.join(LOCKED))
}

/// The host compilers that `cudascout install` added.
pub fn compilers(system: &System) -> Result<PathBuf> {
    Ok(data(system)?.join(COMPILERS))
}

/// One copy of each file of each package that `cudascout install` has fetched.
pub fn store(system: &System) -> Result<PathBuf> {
    Ok(data(system)?.join(STORE))
}

/// For each project, the toolkit that its last build had.
pub fn builds(system: &System) -> Result<PathBuf> {
    let data = data(system)?;
    Ok(spare_for(&data, system).unwrap_or(data).join(BUILDS))
}

/// The user's files that stood in the way of a repair or a removal. Only the user deletes them.
pub fn set_aside(system: &System) -> Result<PathBuf> {
    Ok(data(system)?.join(SET_ASIDE))
}

/// Whether a path is in a host compiler of cudascout's, going by its name alone.
pub fn is_in_compiler(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with(COMPILERS))
}

/// The installers that `cudascout install` fetched for itself. They can be deleted at any time.
pub fn tools(system: &System) -> Result<PathBuf> {
    Ok(cache(system)?.join(TOOLS))
}

/// Compiled kernels, which can be deleted at any time.
pub fn kernels(system: &System) -> Result<PathBuf> {
    Ok(cache(system)?.join(KERNELS))
}

/// A ticket for each compiler that runs, or waits for memory.
pub fn queue(system: &System) -> Result<PathBuf> {
    Ok(cache(system)?.join(QUEUE))
}

/// The home that a path is in, going by its name alone.
pub fn home_around(path: &Path) -> Option<&Path> {
    path.ancestors().find(|at| at.parent().is_some_and(|parent| parent.ends_with(HOMES)))
}

/// Whether a path is in a folder of scripts that stand in for gcc and clang, going by its name alone.
pub fn is_host_stand_in(path: &Path) -> bool {
    home_around(path).is_some_and(|folder| files::name_of(folder).starts_with(HOST_STAND_INS))
}

/// The compiler that a stand-in hands its work to. Any other path is given back.
pub fn plain_compiler(program: PathBuf) -> PathBuf {
    let behind = |home: &Path| {
        let name = files::name_of(&program);
        if is_host_stand_in(home) {
            return home.join(BEHIND_STAND_INS).join(name).read_link().ok();
        }
        Some(Path::new(home.to_str()?.strip_suffix(CACHED_HOME)?).join("bin").join(name))
    };
    home_around(&program).and_then(behind).unwrap_or(program)
}

/// In a home: a script that does nothing but start a program, whose path is quoted for a shell.
pub fn script_for(quoted_program: &str) -> String {
    format!("#!/bin/sh\nexec {quoted_program} \"$@\"\n")
}

/// Whether a path is the root of a managed toolkit, going by its name alone.
pub fn is_toolkit(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with(TOOLKITS) || parent.ends_with(LOCKED))
}

fn data(system: &System) -> Result<PathBuf> {
    base(system, "XDG_DATA_HOME", ".local/share")
}

fn cache(system: &System) -> Result<PathBuf> {
    let cache = base(system, "XDG_CACHE_HOME", ".cache")?;
    Ok(spare_for(&cache, system).unwrap_or(cache))
}

/// If `folder` is there and cannot be written, one that can: the user's usual one, or else a temporary one.
fn spare_for(folder: &Path, system: &System) -> Option<PathBuf> {
    if files::is_writable(folder) || !folder.is_dir() {
        return None;
    }
    let usual = data(&system.clone().without_var(vars::DIR)).ok();
    usual.filter(|usual| files::is_writable(usual)).or_else(|| temporary_folder(system))
}

/// Builds run what is in it, so it must be the user's own, and closed to others.
#[cfg(target_os = "linux")]
fn temporary_folder(system: &System) -> Option<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

    let all = system.path_var("TMPDIR").filter(|path| path.is_absolute()).unwrap_or("/tmp".into());
    // SAFETY: `geteuid` takes nothing and cannot fail.
    let folder = all.join(format!("cudascout-data-{}", unsafe { libc::geteuid() }));
    _ = std::fs::DirBuilder::new().mode(0o700).create(&folder);
    let entry = folder.symlink_metadata().ok()?;
    let is_private =
        entry.is_dir() && files::is_users_own(&entry) && entry.permissions().mode() & 0o077 == 0;
    is_private.then_some(folder)
}

#[cfg(not(target_os = "linux"))]
fn temporary_folder(_: &System) -> Option<PathBuf> {
    None
}

fn base(system: &System, xdg_variable: &str, below_home: &str) -> Result<PathBuf> {
    if let Some(stated) = system.path_var(vars::DIR) {
        let relative =
            || Error::invalid(format!("{} ({}) is a relative path", stated.display(), vars::DIR));
        return stated.is_absolute().then(|| stated.clone()).ok_or_else(relative);
    }
    let absolute = |name| system.path_var(name).filter(|path| path.is_absolute());
    let base = match system.host().os() {
        Os::Linux => absolute(xdg_variable).or_else(|| {
            // A Nix build has a `HOME` that does not exist, and must not come to.
            let home = system.home().filter(|home| home.exists());
            Some(home.or(absolute("NIX_BUILD_TOP")).or(system.home())?.join(below_home))
        }),
        Os::Windows => absolute("LOCALAPPDATA"),
    };
    base.map(|base| base.join("cudascout")).ok_or_else(|| {
        Error::not_found("there is no home folder to write in")
            .with_help(format!("set {} to a folder", vars::DIR))
    })
}

/// The home that a path names: the home itself, something in it, or a link to it.
pub fn home_at(path: &Path) -> Option<PathBuf> {
    let linked = || path.join(HOME_RECORD).exists().then(|| path.to_owned());
    home_around(path).map(Path::to_owned).or_else(linked)
}
