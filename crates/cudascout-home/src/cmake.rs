//! Detecting a CMake build folder that is stuck with an old nvcc. CMake keeps the nvcc that a
//! folder was first configured with, whatever the environment variables say later.

use std::path::{Path, PathBuf};

use cudascout_base::{files, storage};

/// Returns the nvcc in `folder`'s `CMakeCache.txt`, if it belongs to another home and is not
/// equivalent to the nvcc of `home`. The wrapper script of `--cache` also works without that
/// option, but a plain nvcc is stale under `--cache`.
pub fn stale_nvcc(folder: &Path, home: &Path) -> Option<PathBuf> {
    let settings = files::read_text(&folder.join("CMakeCache.txt"))?;
    let line = settings.lines().find_map(|line| line.strip_prefix("CMAKE_CUDA_COMPILER:"))?;
    let nvcc = PathBuf::from(line.split_once('=')?.1);
    // Paths are compared after resolving links: when a project is pinned to another major, its
    // earlier home links to the new compiler too.
    let real = |nvcc: &Path| files::real_or_same(&storage::plain_compiler(nvcc.to_owned()));
    let is_cached = |nvcc: &Path| storage::plain_compiler(nvcc.to_owned()) != nvcc;
    let expected = home.join("bin").join(files::name_of(&nvcc));
    let is_equivalent =
        real(&nvcc) == real(&expected) && (is_cached(&nvcc) || !is_cached(&expected));
    (storage::home_containing(&nvcc).is_some() && !is_equivalent).then_some(nvcc)
}
