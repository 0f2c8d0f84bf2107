//! The variables that more than one module reads. `docs/selection.md` says what each one does.

pub const CUDA: &str = "CUDASCOUT_CUDA";
pub const TOOLKIT: &str = "CUDASCOUT_TOOLKIT";
pub const PYTHON: &str = "CUDASCOUT_PYTHON";
pub const NEED: &str = "CUDASCOUT_NEED";
pub const DIR: &str = "CUDASCOUT_DIR";
pub const EXPLAIN: &str = "CUDASCOUT_EXPLAIN";
pub const SKIP: &str = "CUDASCOUT_SKIP";
/// Set by `cudascout env`: the record of the request to replay.
pub const REQUEST: &str = "CUDASCOUT_REQUEST";

pub const CUDA_LIBRARY_PATH: &str = "CUDA_LIBRARY_PATH";
pub const CONDA_PREFIX: &str = "CONDA_PREFIX";
pub const VIRTUAL_ENV: &str = "VIRTUAL_ENV";
pub const PYTHONPATH: &str = "PYTHONPATH";
pub const PYTHONNOUSERSITE: &str = "PYTHONNOUSERSITE";
pub const PYTHONUSERBASE: &str = "PYTHONUSERBASE";

/// Each names a toolkit's root, for one tool or another.
pub const ROOTS: [&str; 6] = [
    "CUDA_PATH",
    "CUDA_HOME",
    "CUDA_ROOT",
    "CUDAToolkit_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "CUDA_TOOLKIT_PATH",
];

/// Each names an nvcc.
pub const COMPILERS: [&str; 2] = ["NVCC", "CUDACXX"];
