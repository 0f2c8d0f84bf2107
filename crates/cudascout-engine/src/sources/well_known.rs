//! Finds CUDA in the default folders of NVIDIA's installers and of Linux distributions.

use std::path::PathBuf;

use cudascout_base::{Arch, Os, Reason, Source, System, Version, Via, files};
use cudascout_catalog::Kind;

use super::detect_layout::layouts_at;
use super::reads::Reads;
use super::{Search, SourceResults, hpc_sdk};
use crate::site::{FolderPatterns, Layout};

pub(super) const READS: Reads = Reads {
    recorded: &["NVHPC_ROOT"],
    live: &["ProgramW6432", "ProgramFiles", "CUDA_PATH_V*"],
    ..Reads::NOTHING
};

pub fn find(search: &Search, found: &mut SourceResults) {
    let system = &search.system;
    let roots = match system.target().os() {
        Os::Linux => linux_roots(system),
        _ => windows_roots(system),
    };
    for root in roots {
        let via = Via::Path(root.clone());
        for layout in layouts_at(system, &root).unwrap_or_default() {
            found.add(Source::System, &via, layout);
        }
    }
    for layout in nsight(system) {
        found.add(Source::System, &Via::Path(layout.root.clone()), layout);
    }
    if found.sites.is_empty() {
        found.note_empty(Source::System, Reason::NoWellKnownFolder);
    }
}

fn linux_roots(system: &System) -> Vec<PathBuf> {
    let parents = ["/usr/local", "/opt"].map(|parent| system.under_sysroot(parent));
    let mut versioned: Vec<_> =
        parents.iter().flat_map(|at| files::versioned(at, "cuda-")).collect();
    versioned.sort_by_key(|(_, version)| std::cmp::Reverse(*version));

    let mut roots: Vec<_> = parents.iter().map(|parent| parent.join("cuda")).collect();
    roots.extend(versioned.into_iter().map(|(root, _)| root));
    roots.extend(["/usr", "/usr/local"].map(|root| system.under_sysroot(root)));
    roots.extend(system.path_var("NVHPC_ROOT").filter(|root| root.is_absolute()));
    roots.extend(hpc_sdk::installed(system));
    roots
}

fn program_files(system: &System) -> PathBuf {
    let stated =
        ["ProgramW6432", "ProgramFiles"].into_iter().find_map(|name| system.path_var(name));
    stated.filter(|path| path.is_absolute()).unwrap_or_else(|| match system.sysroot() {
        Some(sysroot) => sysroot.join("Program Files"),
        None => PathBuf::from(r"C:\Program Files"),
    })
}

fn windows_roots(system: &System) -> Vec<PathBuf> {
    let below = |folder| files::versioned(&files::join(&program_files(system), folder), "v");
    let mut toolkits = below("NVIDIA GPU Computing Toolkit/CUDA");
    // The installer sets a variable such as `CUDA_PATH_V12_4` for each toolkit, wherever it is
    // installed.
    toolkits.extend(system.vars_named("CUDA_PATH_V").into_iter().filter_map(|name| {
        Some((system.path_var(&name)?, Version::find_in(&name.replace('_', "."))?))
    }));
    toolkits.sort_by_key(|(_, version)| std::cmp::Reverse(*version));
    let roots = toolkits.into_iter().chain(below("NVIDIA/CUDNN")).map(|(root, _)| root);
    roots.filter(|root| root.is_absolute()).collect()
}

/// Returns the layouts of the Nsight profilers, which have installers of their own.
fn nsight(system: &System) -> Vec<Layout> {
    const X86_64: &[FolderPatterns] = &[(
        Kind::Tool,
        &["bin", ""],
        &["", "target-windows-x64", "target/windows-desktop-win7-x64"],
    )];
    const AARCH64: &[FolderPatterns] = &[(
        Kind::Tool,
        &["bin", ""],
        &["", "target-windows-armv8", "target/windows-desktop-win10-t23x-a64"],
    )];
    let trees = match system.host().os() {
        Os::Linux => ["nsight-systems", "nsight-compute"].map(|product| {
            files::versioned(&system.under_sysroot("/opt/nvidia").join(product), "")
        }),
        _ => ["Nsight Systems ", "Nsight Compute "].map(|product| {
            files::versioned(&program_files(system).join("NVIDIA Corporation"), product)
        }),
    };
    let rows = if system.host().arch() == Arch::X86_64 { X86_64 } else { AARCH64 };
    let layout = |(tree, _): (PathBuf, _)| {
        let mut layout = Layout::empty(&tree);
        layout.add_tree(system, &tree, rows, None);
        layout
    };
    trees.into_iter().flatten().map(layout).collect()
}
