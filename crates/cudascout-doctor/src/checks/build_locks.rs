//! Finds stale lock files of PyTorch's extension builder. A build that is killed leaves its lock
//! behind, and every later load of that extension waits for it.

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::files;

use crate::finding::{Code, Finding};
use crate::machine::Machine;

pub fn check(machine: &Machine) -> Vec<Finding> {
    // Only versions with `FileBaton` are affected. Later ones use a lock that the kernel releases.
    let builder = machine
        .distribution("torch")
        .and_then(|torch| files::read_text(&torch.path_of("torch/utils/cpp_extension.py")));
    if !builder.is_some_and(|source| source.contains("FileBaton")) {
        return Vec::new();
    }
    let finding = |lock: PathBuf| {
        let message = format!(
            "no running build has the lock file {} open, so PyTorch will wait for ever to load \
             that extension",
            lock.display()
        );
        Code::RuntimeCompileFails
            .warning(message)
            .advice("unless another machine is building there, delete that file")
    };
    let locks = build_folders(machine).into_iter().map(|folder| folder.join("lock"));
    locks.filter(|lock| lock.is_file() && !is_open_in_any_process(lock)).map(finding).collect()
}

/// Returns the build folder of each extension. In PyTorch's cache, these are grouped by Python and
/// CUDA version, in folders such as `py311_cu128`.
fn build_folders(machine: &Machine) -> Vec<PathBuf> {
    let system = &machine.system;
    let subfolders = |folder: PathBuf, prefix: &str| {
        let names = files::names(&folder, |name| name.starts_with(prefix)).unwrap_or_default();
        Vec::from_iter(names.iter().map(|name| folder.join(name)))
    };
    if let Some(named) = system.path_var("TORCH_EXTENSIONS_DIR") {
        return subfolders(named, "");
    }
    let cache = system.path_var("XDG_CACHE_HOME").or_else(|| Some(system.home()?.join(".cache")));
    let Some((cache, minor)) =
        cache.zip(machine.python_version().and_then(|python| python.minor()))
    else {
        return Vec::new();
    };
    subfolders(cache.join("torch_extensions"), &format!("py3{minor}_"))
        .into_iter()
        .flat_map(|folder| subfolders(folder, ""))
        .collect()
}

/// Returns whether any process has `file` open. A running build keeps its lock file open.
fn is_open_in_any_process(file: &Path) -> bool {
    let real = files::real_or_same(file);
    let entries_of = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut open_files =
        entries_of("/proc".into()).flat_map(|process| entries_of(process.path().join("fd")));
    open_files.any(|open| fs::read_link(open.path()).is_ok_and(|target| target == real))
}
