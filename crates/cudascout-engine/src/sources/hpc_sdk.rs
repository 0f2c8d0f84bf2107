//! NVIDIA's HPC SDK, which splits each toolkit over `cuda`, `math_libs` and `comm_libs`.

use std::path::{Path, PathBuf};

use cudascout_base::{Arch, System, files};

use crate::site::Layout;

/// Returns the SDK releases that are installed in `/opt/nvidia/hpc_sdk`, newest first.
pub fn installed(system: &System) -> Vec<PathBuf> {
    let platform = match system.target().arch() {
        Arch::X86_64 => "Linux_x86_64",
        _ => "Linux_aarch64",
    };
    let releases =
        files::versioned(&system.under_sysroot("/opt/nvidia/hpc_sdk").join(platform), "");
    // Folders that are named by the year alone are symlinks to a release.
    releases.into_iter().filter(|(_, version)| version.minor().is_some()).map(|r| r.0).collect()
}

/// Returns a layout for each CUDA release that `root` refers to, if `root` is an HPC SDK or a
/// folder in one.
pub fn layouts_at(system: &System, root: &Path) -> Option<Vec<Layout>> {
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
        // These folders are usually symlinks into the default CUDA release. If they are real
        // folders, they are the only copy, which all releases share.
        let shared = ["comm_libs/nccl", "comm_libs/nvshmem"].map(|tree| files::join(sdk, tree));
        for tree in shared.iter().filter(|tree| !tree.is_symlink()) {
            layout.add_root(system, tree, None);
        }
        layout
    };
    Some(releases.into_iter().map(toolkit).collect())
}
