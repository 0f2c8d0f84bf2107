//! NVIDIA's HPC SDK, which splits each toolkit over `cuda`, `math_libs` and `comm_libs`.

use std::path::{Path, PathBuf};

use cudascout_base::{Arch, System, files};

use crate::site::Layout;

/// The SDK's releases in its usual place, newest first.
pub fn installed(system: &System) -> Vec<PathBuf> {
    let platform = match system.target().arch() {
        Arch::X86_64 => "Linux_x86_64",
        _ => "Linux_aarch64",
    };
    let releases = files::versioned(&system.rooted("/opt/nvidia/hpc_sdk").join(platform), "");
    // The folders named by year alone are links to a release.
    releases.into_iter().filter(|(_, version)| version.minor().is_some()).map(|r| r.0).collect()
}

/// The toolkits that `root` names, if it is an SDK or one of the trees in one.
pub fn around(system: &System, root: &Path) -> Option<Vec<Layout>> {
    let is_sdk = |at: &&Path| at.join("math_libs").is_dir() && at.join("cuda").is_dir();
    let sdk = root.ancestors().take(3).find(is_sdk)?;
    let mut releases = files::versioned(&sdk.join("cuda"), "");
    if releases.iter().any(|(cuda, _)| cuda.file_name() == root.file_name()) {
        releases.retain(|(cuda, _)| cuda.file_name() == root.file_name());
    }
    let releases: Vec<_> =
        releases.iter().map(|(cuda, v)| (files::name_of(cuda), Some(v.major()))).collect();
    let releases = if releases.is_empty() { vec![("", None)] } else { releases };

    let toolkit = |(release, cuda): (&str, Option<u32>)| {
        let mut layout = Layout::of_root(system, &files::join(&sdk.join("cuda"), release));
        for tree in ["math_libs/{}", "comm_libs/{}/nccl", "comm_libs/{}/nvshmem"] {
            layout.add_root(system, &files::join(sdk, &tree.replace("{}", release)), cuda);
        }
        // These are links into the default release's trees, or else the only ones.
        let shared = ["comm_libs/nccl", "comm_libs/nvshmem"].map(|tree| files::join(sdk, tree));
        for tree in shared.iter().filter(|tree| !tree.is_symlink()) {
            layout.add_root(system, tree, None);
        }
        layout
    };
    Some(releases.into_iter().map(toolkit).collect())
}
