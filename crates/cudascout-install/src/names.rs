//! The names of packages that toolkits need, but that are not components in the catalog.

/// NVIDIA's metapackage on PyPI. It pins the wheels of one release, and has an extra for each
/// component.
pub const METAPACKAGE: &str = "cuda-toolkit";
/// conda-forge's package of nvcc. It brings the runtime and CCCL, whose headers nvcc includes, but
/// not conda's gcc.
pub const CONDA_COMPILER: &str = "cuda-nvcc-impl";
/// conda-forge's metapackage that pins all CUDA packages to one release.
pub const CONDA_RELEASE: &str = "cuda-version";
/// The prefix of conda's glibc package for the installed gcc, as in `sysroot_linux-64`.
pub const SYSROOT_PACKAGE: &str = "sysroot_";
