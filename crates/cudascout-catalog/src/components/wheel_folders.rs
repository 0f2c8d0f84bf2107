//! Where NVIDIA's wheels put their Linux libraries.

use cudascout_base::Version;

use super::{Component, Entry, Versioning, wheel_name};

/// The components whose folder does not follow from their wheel's name. `{}` is the CUDA major.
const IRREGULAR_FOLDERS: &[(&str, &str)] = &[
    ("cublasmp", "nvidia/cublasmp/cu{}/lib"),
    ("cudss", "nvidia/cu{}/lib"),
    ("cufftMp", "nvidia/cufftmp/cu{}/lib"),
    ("cusolverMp", "nvidia/cu{}/lib"),
    ("mathdx", "nvidia/cu{}/lib"),
    ("tensorrt", "tensorrt_libs"),
];

/// Returns the folder, from `site-packages`, of a component's libraries for a CUDA major.
///
/// For cuBLAS that is `nvidia/cublas/lib` in CUDA 12. From 13 on, the toolkit's components share
/// `nvidia/cu13/lib`, while add-ons such as NCCL keep their own. A component without a wheel has none.
pub fn wheel_library_folder(component: &Component, major: u32) -> Option<String> {
    let wheel = wheel_name(component, major)?;
    if let Some((_, folder)) = IRREGULAR_FOLDERS.iter().find(|(name, _)| *name == component.name) {
        return Some(folder.replace("{}", &major.to_string()));
    }
    if let Some(folder) = component.wheel_folder {
        return Some(format!("{folder}/lib"));
    }
    let Some(stem) = wheel.strip_suffix(&format!("-cu{major}")) else {
        let is_in_toolkit = component.versioning != Versioning::Portable;
        return is_in_toolkit.then(|| format!("nvidia/cu{major}/lib"));
    };
    let folder = stem.strip_prefix("nvidia-")?.replace('-', "_");
    let below = if component.name == "nvvm" { "nvvm/lib64" } else { "lib" };
    Some(format!("nvidia/{folder}/{below}"))
}

/// Whether the wheel has this library only under another name than programs link it by. CUDA 12's
/// has `libnvvm.so`, and no `libnvvm.so.4`.
pub fn wheel_lacks_soname(library: Entry, major: u32) -> bool {
    library.name == "nvvm" && major < 13
}

/// Returns the first version of a library's wheel that no longer has the library.
pub fn first_wheel_without(library: Entry) -> Option<Version> {
    (library.name == "nvToolsExt").then(|| Version::new(&[12, 9]))
}
