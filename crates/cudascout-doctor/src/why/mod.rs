//! `cudascout why`: works out what a file will load, and what is wrong with that.

mod auditwheel;
mod binaries;
mod builds;
mod bundled;
mod component_versions;
mod faults;
mod gpu_code;
mod hardware;
mod missing_libraries;
mod reader;
mod refusals;
mod search_paths;
mod symbols;
mod torch;
mod versions;

use std::path::{Path, PathBuf};

use cudascout_base::{Defect, Error, ErrorKind, Result, System, Via};
use cudascout_binary::Binary;
use cudascout_binary::fatbin::{self, GpuCode};
use cudascout_engine::Request;
use cudascout_inspect::is_part_of_glibc;

use self::binaries::{binaries_below, python_package};
pub(crate) use self::builds::{builds_for_torch, chosen_builds, torch_version_in, without_gpu_tag};
pub(crate) use self::hardware::HardwareAudit;
use self::reader::Role;
pub(crate) use self::reader::{PackageFacts, Reader};
use crate::Machine;
use crate::finding::{Code, Finding};

/// The result of `cudascout why`: the libraries that each binary loads, and what is wrong.
#[derive(Default)]
pub struct Explanation {
    /// Each binary that was read.
    pub files: Vec<FileReport>,
    /// The findings, most severe first.
    pub findings: Vec<Finding>,
}

/// The libraries that one binary loads, and the GPU code that it holds.
pub struct FileReport {
    /// The binary's path.
    pub path: PathBuf,
    /// The libraries that the binary loads, directly or not, in load order.
    pub libraries: Vec<Dependency>,
    /// The distinct kinds of GPU code in the binary.
    pub gpu_code: Vec<GpuCode>,
    /// Every symbol that nothing loaded defines, whether or not that is a fault.
    pub undefined: Vec<String>,
    /// Whether the binary is assumed to be loaded, and is not an optional file of a package.
    pub(crate) is_needed: bool,
}

impl FileReport {
    /// Returns the libraries that the binary needs at start-up and that were not found, except
    /// glibc's own.
    pub(crate) fn missing_libraries(&self) -> impl Iterator<Item = &Dependency> {
        self.libraries.iter().filter(|library| {
            library.path.is_none() && !library.is_lazy && !is_part_of_glibc(&library.name)
        })
    }
}

/// A library that a binary loads.
pub struct Dependency {
    /// The name that the library is requested by.
    pub name: String,
    /// The copy that the loader picks, or `None` if it finds none.
    pub path: Option<PathBuf>,
    /// The setting, such as `LD_LIBRARY_PATH`, through which the loader finds that copy.
    pub via: Option<Via>,
    /// The index in [`FileReport::libraries`] of the first library that needs this one, or `None`
    /// if the binary itself needs it.
    pub parent: Option<usize>,
    /// The name of the first file that needs this library.
    pub needed_by: String,
    /// Whether this is a CUDA library, which the catalog lists.
    pub is_cuda: bool,
    /// Whether the library is opened on first use, and not at start-up.
    pub is_lazy: bool,
    /// The copies later on the search path, each with the setting that leads to it.
    pub shadowed: Vec<(PathBuf, Via)>,
}

/// Returns `request` with its target set to the platform that the file at `path` is built for. For
/// a folder, its first binary decides.
pub fn for_platform_of(request: &Request, path: &Path) -> Result<Request> {
    let system = request.machine()?;
    let binaries = if path.is_dir() { binaries_below(path) } else { vec![path.to_owned()] };
    let platform = binaries
        .iter()
        .find_map(|binary| Binary::open(binary).ok())
        .map(|binary| binary.platform());
    let foreign = platform.filter(|platform| *platform != system.host());
    Ok(request.clone().system(foreign.into_iter().fold(system, System::with_target)))
}

/// Explains a program, a library, a fat binary, or each binary below a folder.
pub fn read_path(machine: &Machine, path: &Path) -> Result<Explanation> {
    let path = &std::path::absolute(path).map_err(|error| Error::io("read", path, error))?;
    let defect_error = |defect| Error::new(ErrorKind::Io, format!("{} {defect}", path.display()));
    let mut reader = Reader::new(machine);
    if path.metadata().map_err(|error| Error::io("read", path, error))?.is_dir() {
        let binaries = binaries_below(path);
        if binaries.is_empty() {
            return Err(Error::not_found(format!(
                "{} holds no library or program",
                path.display()
            )));
        }
        reader.read_many(&chosen_builds(binaries.clone(), machine.release()), &binaries);
    } else if fatbin::is_fat_binary(path) {
        if !fatbin::is_whole_fat_binary(path) {
            return Err(defect_error(Defect::Truncated));
        }
        reader.read_fat_binary(path);
    } else {
        let siblings = python_package(path).map(binaries_below).unwrap_or_default();
        reader.read(path, &siblings, Role::Only).map_err(defect_error)?;
    }
    let missing_from_bundle = bundled::missing_libraries(path);
    let is_damaged = !missing_from_bundle.is_empty();
    let mut explanation = reader.finish(missing_from_bundle);
    // In a damaged bundle, a fix that points the loader to this machine's copy would hide the
    // damage.
    explanation.findings.retain(|finding| !is_damaged || finding.code != Code::LibraryUnreachable);
    Ok(explanation)
}
