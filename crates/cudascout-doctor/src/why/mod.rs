//! What a file will load, and what is wrong with that.

mod absence;
mod binaries;
mod builds;
mod bundled;
mod families;
mod faults;
mod gpu_code;
mod hardware;
mod reader;
mod refusals;
mod repairs;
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
pub(crate) use self::builds::{builds_for_torch, chosen_builds, torch_in, without_gpu_tag};
pub(crate) use self::hardware::HardwareAudit;
use self::reader::Role;
pub(crate) use self::reader::{PackageFacts, Reader};
use crate::Machine;
use crate::finding::{Code, Finding};

/// What `why` found.
#[derive(Default)]
pub struct Explanation {
    /// Each binary that was read.
    pub files: Vec<FileReport>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

/// What one binary loads and holds.
pub struct FileReport {
    /// The binary.
    pub path: PathBuf,
    /// In load order.
    pub libraries: Vec<Dependency>,
    /// The distinct kinds of GPU code in it.
    pub gpu_code: Vec<GpuCode>,
    /// Every symbol that nothing loaded defines, whether or not that is a fault.
    pub undefined: Vec<String>,
    /// Whether the program, or the package's import, is taken to load it.
    pub(crate) is_needed: bool,
}

impl FileReport {
    /// The libraries that it cannot be loaded without, and that are not found.
    pub(crate) fn lacking(&self) -> impl Iterator<Item = &Dependency> {
        self.libraries.iter().filter(|library| {
            library.path.is_none() && !library.is_late && !is_part_of_glibc(&library.name)
        })
    }
}

/// A library that is asked for.
pub struct Dependency {
    /// The name that it is asked for by.
    pub name: String,
    /// The copy that wins, if there is any.
    pub path: Option<PathBuf>,
    /// The setting that makes that copy win.
    pub via: Option<Via>,
    /// The index of the library that first asks for it; `None` for the file itself.
    pub parent: Option<usize>,
    /// The name of the file that first asks for it.
    pub needed_by: String,
    /// Whether the catalog knows it.
    pub is_cuda: bool,
    /// Whether it is opened on first use.
    pub is_late: bool,
    /// The other copies within reach, each with the setting that leads to it.
    pub losers: Vec<(PathBuf, Via)>,
}

/// The request, but for the platform that a file, or the first binary in a folder, is built for.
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
    let refuse = |defect| Error::new(ErrorKind::Io, format!("{} {defect}", path.display()));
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
            return Err(refuse(Defect::Truncated));
        }
        reader.read_fat_binary(path);
    } else {
        let siblings = python_package(path).map(binaries_below).unwrap_or_default();
        reader.read(path, &siblings, Role::Alone).map_err(refuse)?;
    }
    let gaps = bundled::gaps(path);
    let is_damaged = !gaps.is_empty();
    let mut explanation = reader.finish(gaps);
    // Leading the loader to this machine's copy would only hide the damage.
    explanation.findings.retain(|finding| !is_damaged || finding.code != Code::LibraryUnreachable);
    Ok(explanation)
}
