use std::path::Path;

use cudascout_base::{Os, System, Version};

use crate::kernel;

/// The kind of machine, which decides where its driver comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostKind {
    /// A Linux server or desktop with NVIDIA's ordinary driver. This includes DGX Spark.
    Server,
    /// A Jetson, whose driver is part of JetPack.
    Tegra,
    /// The Windows Subsystem for Linux, which uses the Windows driver.
    Wsl,
    /// Windows.
    Windows,
}

impl HostKind {
    pub(crate) fn of(system: &System, driver: Option<&Path>) -> Self {
        let exists = |path| system.under_sysroot(path).exists();
        let file_contains = |path, word| {
            kernel::read(system, path).is_some_and(|text| text.to_ascii_lowercase().contains(word))
        };
        // In a container, the file name `libcuda.so.1.1` may be the only sign of a Jetson. WSL uses
        // that name too, so WSL is checked first.
        let is_unversioned = || {
            driver
                .and_then(|path| system.real_path(path).ok())
                .is_some_and(|real| real.ends_with("libcuda.so.1.1"))
        };
        if system.target().os() == Os::Windows {
            Self::Windows
        } else if exists("/dev/dxg")
            || exists("/usr/lib/wsl/lib")
            || file_contains("/proc/sys/kernel/osrelease", "microsoft")
        {
            Self::Wsl
        } else if exists("/etc/nv_tegra_release")
            || file_contains("/proc/device-tree/compatible", "nvidia,tegra")
            || is_unversioned()
        {
            Self::Tegra
        } else {
            Self::Server
        }
    }

    /// Returns the name of this kind of machine in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Tegra => "tegra",
            Self::Wsl => "wsl2",
            Self::Windows => "windows",
        }
    }
}

/// Returns whether cudascout is running in a container of Apptainer, formerly named Singularity.
pub fn is_apptainer(system: &System) -> bool {
    system.under_sysroot("/.singularity.d").exists()
        || ["APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"]
            .iter()
            .any(|name| system.var(name).is_some())
}

/// Returns whether cudascout is running in a Slurm job that was allocated no GPU.
pub fn is_slurm_job_without_gpu(system: &System) -> bool {
    let gpu_variables = ["SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE"];
    system.var("SLURM_JOB_ID").is_some()
        && gpu_variables.iter().all(|name| system.var(name).is_none())
}

/// Returns whether cudascout is running in a container, going by the files and variables that
/// Docker, Podman, Kubernetes and Apptainer set up.
pub(crate) fn is_container(system: &System) -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|path| system.under_sysroot(path).exists())
        || system.var("KUBERNETES_SERVICE_HOST").is_some()
        || is_apptainer(system)
}

/// Returns the Jetson Linux (L4T) release. The line `# R36 (release), REVISION: 4.3` gives 36.4.
pub(crate) fn l4t_release(system: &System) -> Option<Version> {
    let text = kernel::read(system, "/etc/nv_tegra_release")?;
    let (release, revision) = text.split_once("REVISION:")?;
    Some(Version::new(&[Version::find_in(release)?.major(), Version::find_in(revision)?.major()]))
}
