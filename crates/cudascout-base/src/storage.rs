//! The folders that cudascout writes to. Each folder's name ends in the version of its format.
//!
//! A *home* is a folder that cudascout generates to look like an ordinary CUDA toolkit, so that
//! builds can use it as `CUDA_HOME`. A *managed* toolkit is one that `cudascout install` installed.
//! A *wrapper* is a script that has a compiler's name and runs that compiler through the
//! cache.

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

/// The folder names of earlier formats of the compile cache. Such folders are next to the current
/// cache's, and are never read, only removed.
pub const OLD_KERNELS: [&str; 2] = ["kernels-v2", "kernels-v1"];
/// The suffix in the folder name of a home (a generated `CUDA_HOME`) whose nvcc goes through the
/// compile cache. The plain home has the same name without the suffix.
pub const CACHED_HOME: &str = "-cached";
/// The prefix in the name of a folder of wrapper scripts for gcc and clang. Such folders are stored
/// next to the homes (the generated `CUDA_HOME` folders).
pub const HOST_WRAPPERS_PREFIX: &str = "cuda-host-";
/// The subfolder, in a folder of wrapper scripts for gcc and clang, that has a symlink to the real
/// compiler for each script.
pub const REAL_COMPILERS_FOLDER: &str = "plain";
/// The extension of a symlink to the program that a wrapper script starts. For example,
/// `bin/ptxas.real` links to the program behind the script `bin/ptxas`.
pub const REAL_PROGRAM_EXTENSION: &str = "real";
/// The file in a home (a generated `CUDA_HOME`) that records the options and environment variables
/// of the latest search that selected the home.
pub const HOME_RECORD: &str = "cudascout-request";

/// Returns the folder of the homes (the generated `CUDA_HOME` folders). It is in the data folder
/// and not in the cache, since users' builds refer to paths inside it.
pub fn homes(system: &System) -> Result<PathBuf> {
    Ok(data_folder(system)?.join(HOMES))
}

/// Returns a writable folder for homes if the data folder is read-only, as in a container image
/// that root filled. Otherwise returns `None`.
pub fn fallback_homes(system: &System) -> Option<PathBuf> {
    writable_fallback(&data_folder(system).ok()?, system).map(|spare| spare.join(HOMES))
}

/// Returns where the homes would be stored if `folder` were the data folder.
pub fn homes_below(folder: &Path) -> PathBuf {
    folder.join(HOMES)
}

/// Returns the folder of the toolkits that `cudascout install` installed. Each is stored as
/// `<release>/<layer>/`, where a layer is a `site-packages` folder or a conda prefix.
pub fn toolkits(system: &System) -> Result<PathBuf> {
    Ok(data_folder(system)?.join(TOOLKITS))
}

/// Returns the folder of the toolkits that were installed from lock files. Each is named by a hash
/// of its packages, and has the same layout as those in [`toolkits`].
pub fn locked_toolkits(system: &System) -> Result<PathBuf> {
    Ok(data_folder(system)?.join(LOCKED))
}

/// Returns the folder of the host compilers that `cudascout install` installed.
pub fn compilers(system: &System) -> Result<PathBuf> {
    Ok(data_folder(system)?.join(COMPILERS))
}

/// Returns the folder that keeps one copy of every file in the packages that `cudascout install`
/// has downloaded.
pub fn store(system: &System) -> Result<PathBuf> {
    Ok(data_folder(system)?.join(STORE))
}

/// Returns the folder that records, for each project, which toolkit its last build used.
pub fn builds(system: &System) -> Result<PathBuf> {
    let data = data_folder(system)?;
    Ok(writable_fallback(&data, system).unwrap_or(data).join(BUILDS))
}

/// Returns the folder that the user's files are moved to when they are in the way of repairing or
/// removing a toolkit. cudascout never deletes them.
pub fn set_aside(system: &System) -> Result<PathBuf> {
    Ok(data_folder(system)?.join(SET_ASIDE))
}

/// Returns whether the path is inside a host compiler that cudascout installed. Only the path is
/// examined, not the disk.
pub fn is_in_compiler(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with(COMPILERS))
}

/// Returns the folder of the installers that `cudascout install` downloaded for its own use. They
/// can be deleted at any time.
pub fn tools(system: &System) -> Result<PathBuf> {
    Ok(cache_folder(system)?.join(TOOLS))
}

/// Returns the folder of the compile cache, which can be deleted at any time.
pub fn kernels(system: &System) -> Result<PathBuf> {
    Ok(cache_folder(system)?.join(KERNELS))
}

/// Returns the folder of the scheduler's queue, which has an entry for each compiler that is
/// running or waiting for memory.
pub fn queue(system: &System) -> Result<PathBuf> {
    Ok(cache_folder(system)?.join(QUEUE))
}

/// Returns the home (a generated `CUDA_HOME`) that contains the path. Only the path is examined,
/// not the disk.
pub fn home_containing(path: &Path) -> Option<&Path> {
    path.ancestors()
        .find(|ancestor| ancestor.parent().is_some_and(|parent| parent.ends_with(HOMES)))
}

/// Returns whether the path is inside a folder of wrapper scripts for gcc and clang. Only the path
/// is examined, not the disk.
pub fn is_host_wrapper(path: &Path) -> bool {
    home_containing(path)
        .is_some_and(|folder| files::name_of(folder).starts_with(HOST_WRAPPERS_PREFIX))
}

/// If `program` is one of cudascout's caching wrappers, returns the compiler that it wraps.
/// Otherwise returns `program` unchanged.
pub fn plain_compiler(program: PathBuf) -> PathBuf {
    let wrapped_compiler = |home: &Path| {
        let name = files::name_of(&program);
        if is_host_wrapper(home) {
            return home.join(REAL_COMPILERS_FOLDER).join(name).read_link().ok();
        }
        Some(Path::new(home.to_str()?.strip_suffix(CACHED_HOME)?).join("bin").join(name))
    };
    home_containing(&program).and_then(wrapped_compiler).unwrap_or(program)
}

/// Returns a shell script that only starts a program with the script's arguments. The program's
/// path must already be quoted for the shell.
pub fn script_for(quoted_program: &str) -> String {
    format!("#!/bin/sh\nexec {quoted_program} \"$@\"\n")
}

/// Returns whether the path is the root of a toolkit that `cudascout install` installed. Only the
/// path is examined, not the disk.
pub fn is_toolkit(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with(TOOLKITS) || parent.ends_with(LOCKED))
}

fn data_folder(system: &System) -> Result<PathBuf> {
    base_folder(system, "XDG_DATA_HOME", ".local/share")
}

fn cache_folder(system: &System) -> Result<PathBuf> {
    let cache = base_folder(system, "XDG_CACHE_HOME", ".cache")?;
    Ok(writable_fallback(&cache, system).unwrap_or(cache))
}

/// If `folder` exists and is read-only, returns a writable replacement: the user's default data
/// folder, or else a temporary folder.
fn writable_fallback(folder: &Path, system: &System) -> Option<PathBuf> {
    if files::is_writable(folder) || !folder.is_dir() {
        return None;
    }
    let default = data_folder(&system.clone().without_var(vars::DIR)).ok();
    default.filter(|default| files::is_writable(default)).or_else(|| temporary_folder(system))
}

/// Returns this user's data folder in `TMPDIR`, creating it if needed. Builds run programs from it,
/// so it is refused unless the user owns it and nobody else has access.
#[cfg(target_os = "linux")]
fn temporary_folder(system: &System) -> Option<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

    let temp_dir =
        system.path_var("TMPDIR").filter(|path| path.is_absolute()).unwrap_or("/tmp".into());
    // SAFETY: `geteuid` takes nothing and cannot fail.
    let folder = temp_dir.join(format!("cudascout-data-{}", unsafe { libc::geteuid() }));
    _ = std::fs::DirBuilder::new().mode(0o700).create(&folder);
    let entry = folder.symlink_metadata().ok()?;
    let is_private = entry.is_dir()
        && files::is_owned_by_user(&entry)
        && entry.permissions().mode() & 0o077 == 0;
    is_private.then_some(folder)
}

#[cfg(not(target_os = "linux"))]
fn temporary_folder(_: &System) -> Option<PathBuf> {
    None
}

/// Returns `CUDASCOUT_DIR` if it is set. Otherwise returns the `cudascout` folder in
/// `xdg_variable`, in `~/{below_home}`, or on Windows in `LOCALAPPDATA`.
fn base_folder(system: &System, xdg_variable: &str, below_home: &str) -> Result<PathBuf> {
    if let Some(configured) = system.path_var(vars::DIR) {
        if !configured.is_absolute() {
            let message = format!("{} ({}) is a relative path", configured.display(), vars::DIR);
            return Err(Error::invalid(message));
        }
        return Ok(configured);
    }
    let absolute = |name| system.path_var(name).filter(|path| path.is_absolute());
    let parent = match system.host().os() {
        Os::Linux => absolute(xdg_variable).or_else(|| {
            // In a Nix build, `HOME` names a folder that does not exist and must not be created.
            let home = system.home().filter(|home| home.exists());
            Some(home.or(absolute("NIX_BUILD_TOP")).or(system.home())?.join(below_home))
        }),
        Os::Windows => absolute("LOCALAPPDATA"),
    };
    parent.map(|parent| parent.join("cudascout")).ok_or_else(|| {
        Error::not_found("cannot find the user's home folder, where cudascout keeps its files")
            .with_help(format!("set {} to a folder", vars::DIR))
    })
}

/// Returns the home (a generated `CUDA_HOME`) that the path refers to. The path may be the home
/// itself, something inside it, or a symlink to it.
pub fn home_at(path: &Path) -> Option<PathBuf> {
    let linked = || path.join(HOME_RECORD).exists().then(|| path.to_owned());
    home_containing(path).map(Path::to_owned).or_else(linked)
}
