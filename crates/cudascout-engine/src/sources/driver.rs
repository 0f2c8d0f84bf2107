//! Finds the driver's libraries: first through the system loader, then in the folders where drivers
//! are usually installed.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, Reason, Source, Via};
use cudascout_binary::Loader;
use cudascout_catalog::Kind;

use super::{Search, SourceResults};
use crate::site::Layout;

/// The folder of WSL's driver. It is searched first, since a Linux driver that was installed by
/// mistake does not work under WSL.
const WSL: &str = "/usr/lib/wsl/lib";

/// The usual driver folders on Linux. The folders of `cuda-compat` are left out, since that driver
/// is used only if the loader is configured for it.
const LINUX_FOLDERS: &[&str] = &[
    "/run/opengl-driver/lib",
    "/usr/lib/{triplet}/nvidia/current",
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/usr/lib/{triplet}/nvidia",
    "/usr/lib/{triplet}/tegra",
    "/opt/nvidia/l4t-gpu-libs/nvgpu",
    "/opt/nvidia/l4t-gpu-libs/openrm",
];

const WINDOWS_FOLDERS: &[&str] = &["/Program Files/NVIDIA Corporation/NVSMI"];

pub fn find(search: &Search, found: &mut SourceResults) {
    let system = &search.system;
    let (names, known, first): (&[_], _, _) = match system.target().os() {
        Os::Linux => {
            (&["libcuda.so.1", "libnvidia-ml.so.1", "libnvcudla.so"], LINUX_FOLDERS, Some(WSL))
        }
        _ => (&["nvcuda.dll", "nvml.dll"], WINDOWS_FOLDERS, None),
    };
    let well_known = |folder: &str| {
        let path = system.under_sysroot(folder.replace("{triplet}", system.target().triplet()));
        (Source::System, Via::Path(path.clone()), path)
    };
    let loader = Loader::new(system);
    let reachable = names.iter().flat_map(|name| loader.candidates(name)).filter_map(|file| {
        Some((Source::Loader, file.via, file.path.parent().map(Path::to_owned)?))
    });

    let mut seen: Vec<PathBuf> = Vec::new();
    let places = first.map(well_known).into_iter().chain(reachable);
    for (source, via, folder) in places.chain(known.iter().copied().map(well_known)) {
        let Some(real) = system.real_path(&folder).ok().filter(|real| !seen.contains(real)) else {
            continue;
        };
        seen.push(real);
        let mut layout = Layout { is_driver: true, ..Layout::empty(&folder) };
        layout.add(Kind::Lib, folder, None);
        found.add(source, &via, layout);
    }
    if found.sites.is_empty() {
        found.note_empty(Source::Loader, Reason::NoDriver);
    }
}
