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
    /// Time `cudascout find` against cuda-pathfinder
    Find,
    /// Time what `cudascout run` adds to a command, and the making of its `CUDA_HOME` folder
    Run,
    /// Time cudascout-build on candle's kernels against cudaforge, CMake with Ninja, and sccache
    Build,
    /// Time `run --cache` on some of candle's kernels against plain nvcc, ccache and sccache; then
    /// run the `memory` benchmark
    Cache,
    /// Measure the peak memory of sixteen large compiles at once, with a `CUDASCOUT_MEMORY` limit
    /// and without the scheduler
    Memory,
    /// Time builds of some of candle's kernels from a remote cache on S3 against sccache, and what
    /// uploads and an unreachable server add
    #[cfg(target_os = "linux")]
    Remote,
    /// Measure the local CPU time saved by compiling all of candle's kernels on remote workers
    #[cfg(target_os = "linux")]
    Cluster,
    /// Time `cudascout bundle` on a program with 1 GB of libraries, against `cp` of the same files
    Bundle,
    /// Time `cudascout bundle` on a wheel against auditwheel, and `cudascout why` on PyTorch's
    /// wheel
    Wheel,
    /// Time the compiling of cudascout-build as a build dependency, against cudaforge
    Dependency,
    /// Time importing the Python package and finding a first file, against cuda-pathfinder
    Python,
    /// Measure how time and memory grow with ten times the usual number of packages, toolkits and
    /// kernels
    Scale,
    /// Time `cudascout why` against `ldd -r`, and `doctor --quick` on PyTorch
    Doctor,
    /// Time installing CUDA 12.8 on an empty machine and compiling a kernel, against micromamba
    Install,
    /// Time setting up a second project with the same lock file, `cudascout add`, and Python's
    /// startup after `cudascout attach`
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
