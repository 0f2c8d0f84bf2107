use std::path::Path;

use cudascout_base::{Os, System, Version};

use crate::kernel;

/// The sort of machine, which decides where its driver comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostKind {
    /// A server or a desktop with Linux, and NVIDIA's ordinary driver. DGX Spark is one.
    Server,
    /// A Jetson, whose driver is part of JetPack.
    Tegra,
    /// Linux under Windows, whose driver is Windows' own.
    Wsl,
    /// Windows.
    Windows,
}

impl HostKind {
    pub(crate) fn of(system: &System, driver: Option<&Path>) -> Self {
        let exists = |path| system.rooted(path).exists();
        let says = |path, word| {
            kernel::read(system, path).is_some_and(|text| text.to_ascii_lowercase().contains(word))
        };
        // In a container, this name may be all that shows of a Jetson. WSL has it too.
        let is_unversioned = || {
            driver
                .and_then(|path| system.real_path(path).ok())
                .is_some_and(|real| real.ends_with("libcuda.so.1.1"))
        };
        if system.target().os() == Os::Windows {
            Self::Windows
        } else if exists("/dev/dxg")
            || exists("/usr/lib/wsl/lib")
            || says("/proc/sys/kernel/osrelease", "microsoft")
        {
            Self::Wsl
        } else if exists("/etc/nv_tegra_release")
            || says("/proc/device-tree/compatible", "nvidia,tegra")
            || is_unversioned()
        {
            Self::Tegra
        } else {
            Self::Server
        }
    }

    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Tegra => "tegra",
            Self::Wsl => "wsl2",
            Self::Windows => "windows",
        }
    }
}

/// Whether this is a container of Apptainer, or of Singularity, its former name.
pub fn is_apptainer(system: &System) -> bool {
    system.rooted("/.singularity.d").exists()
        || ["APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"]
            .iter()
            .any(|name| system.var(name).is_some())
}

/// Whether this is a Slurm job that was given no GPU.
pub fn is_slurm_job_without_gpu(system: &System) -> bool {
    let given = ["SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE"];
    system.var("SLURM_JOB_ID").is_some() && given.iter().all(|name| system.var(name).is_none())
}

/// Docker, Podman, Kubernetes and Apptainer each leave a sign.
pub(crate) fn is_container(system: &System) -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|path| system.rooted(path).exists())
        || system.var("KUBERNETES_SERVICE_HOST").is_some()
        || is_apptainer(system)
}

/// The release of a Jetson's Linux: `# R36 (release), REVISION: 4.3` is 36.4.
pub(crate) fn l4t_release(system: &System) -> Option<Version> {
    let text = kernel::read(system, "/etc/nv_tegra_release")?;
    let (release, revision) = text.split_once("REVISION:")?;
    Some(Version::new(&[Version::within(release)?.major(), Version::within(revision)?.major()]))
}
