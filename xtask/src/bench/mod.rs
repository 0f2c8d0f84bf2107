//! Benchmarks print Markdown tables for `docs/performance.md`. They assert nothing about time.

mod build;
mod bundle;
mod cache;
#[cfg(target_os = "linux")]
mod cluster;
mod doctor;
mod find;
mod install;
mod measure;
mod project;
mod python;
#[cfg(target_os = "linux")]
mod remote;
mod run;
mod scale;
mod wheel;

use crate::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Suite {
    /// `cudascout find` beside cuda-pathfinder
    Find,
    /// What `cudascout run` adds to a command, and making a home
    Run,
    /// Compiling candle's kernels beside cudaforge, CMake with Ninja, and sccache
    Build,
    /// Some of candle's kernels under `run --cache`, beside plain nvcc, ccache and sccache; then
    /// `memory`
    Cache,
    /// Sixteen large compiles at once, with `CUDASCOUT_MEMORY` and without the scheduler
    Memory,
    /// Some of candle's kernels from a remote cache on S3, beside sccache; and what a remote costs
    #[cfg(target_os = "linux")]
    Remote,
    /// All of candle's kernels on the workers of a cluster
    #[cfg(target_os = "linux")]
    Cluster,
    /// A bundle of 1 GB, beside `cp`
    Bundle,
    /// `bundle` on a wheel beside auditwheel, and `why` on PyTorch's wheel
    Wheel,
    /// Compiling cudascout-build itself, beside cudaforge
    Dependency,
    /// Importing the Python package and a first look-up, beside cuda-pathfinder
    Python,
    /// Ten times the usual number of packages, toolkits and kernels
    Scale,
    /// `cudascout why` beside `ldd -r`, and `doctor --quick` on PyTorch
    Doctor,
    /// From nothing to a compiled kernel on CUDA 12.8, beside micromamba
    Install,
    /// A second project, an added component, and the startup of an attached Python
    Project,
}

impl Suite {
    pub fn run(self) -> Result {
        match self {
            Self::Find => find::run(),
            Self::Run => run::run(),
            Self::Build => build::run(),
            Self::Cache => cache::run(),
            Self::Memory => cache::run_memory(),
            #[cfg(target_os = "linux")]
            Self::Remote => remote::run(),
            #[cfg(target_os = "linux")]
            Self::Cluster => cluster::run(),
            Self::Bundle => bundle::run(),
            Self::Wheel => wheel::run(),
            Self::Dependency => build::run_dependency(),
            Self::Python => python::run(),
            Self::Scale => scale::run(),
            Self::Doctor => doctor::run(),
            Self::Install => install::run(),
            Self::Project => project::run(),
        }
    }
}
