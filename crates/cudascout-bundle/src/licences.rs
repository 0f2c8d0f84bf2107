//! Finds the licence files of NVIDIA's libraries, and knows which libraries are redistributable.

use std::path::{Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::files;
use cudascout_catalog::Entry;
use cudascout_engine::{Found, InstalledPackage, Manager};
use cudascout_store::disk;

/// The redistributable libraries, from attachment A of the CUDA Toolkit's EULA of 2026-01-26.
const LISTED_LIBRARIES: &str = "cudart cublas cublasLt nvblas cufft cufftw cufile cufile_rdma cupti \
    curand cusolver cusparse nvJitLink nvToolsExt nvjpeg nvrtc nvrtc-builtins nvvm";
/// The components that are redistributable as a whole. The EULA lists all of NPP, cuDNN's licence
/// lists all its runtime libraries, and NCCL has a BSD licence.
const LISTED_COMPONENTS: [&str; 3] = ["npp", "cudnn", "nccl"];
/// How many parent folders to search. This reaches the toolkit's root from
/// `targets/x86_64-linux/lib/libcudart.so`.
const MAX_DEPTH: usize = 4;

pub fn is_redistributable(library: Entry) -> bool {
    LISTED_LIBRARIES.split(' ').any(|name| name == library.name)
        || LISTED_COMPONENTS.contains(&library.component.name)
}

/// Returns the SHA-256 of a licence file, in hexadecimal.
pub fn digest(text: &Path) -> Option<String> {
    Some(Digest::of_file(text).ok()?.to_string())
}

/// Returns the licence files that came with a library: those in its package, or else those in a
/// parent folder.
pub fn texts(component: &str, library: &Path, found: Option<&Found>) -> Vec<PathBuf> {
    let packaged = found.and_then(Found::package).map(|package| package_licences(&package));
    let above = library.ancestors().skip(1).take(MAX_DEPTH);
    // Debian and cudascout's own bundles keep licences in separate folders.
    let subfolders = ["share/doc/nvidia-cuda-toolkit".to_owned(), format!("licenses/{component}")];
    let folders = above.flat_map(|folder| {
        [
            folder.to_owned(),
            files::join(folder, &subfolders[0]),
            files::join(folder, &subfolders[1]),
        ]
    });
    let nvidia_licences_in = |folder: PathBuf| {
        let names = files::names(&folder, is_licence_name).unwrap_or_default();
        let is_nvidia_licence = |path: &PathBuf| {
            files::read_text_start(path, 4096).is_some_and(|text| {
                text.contains("NVIDIA") && text.to_lowercase().contains("license agreement")
            })
        };
        names.iter().map(|name| folder.join(name)).filter(is_nvidia_licence).collect::<Vec<_>>()
    };
    packaged
        .into_iter()
        .chain(folders.map(nvidia_licences_in))
        .find(|texts| !texts.is_empty())
        .unwrap_or_default()
}

fn package_licences(package: &InstalledPackage) -> Vec<PathBuf> {
    let folder = match package.manager {
        Manager::Pip => Some(package.record.clone()),
        Manager::Conda => conda_licence_folder(&package.record),
        Manager::Nix => None,
    };
    let all = folder.iter().flat_map(|folder| disk::walk(folder)).map(|(path, _)| path);
    cudascout_base::distinct(all.filter(|path| is_licence_name(files::name_of(path))))
}

/// Returns the folder with a conda package's licences. conda leaves them where it unpacked the
/// package, and `cudascout install` copies them into the prefix.
fn conda_licence_folder(record: &Path) -> Option<PathBuf> {
    let kept = files::join(record.ancestors().nth(2)?, "share/licenses").join(record.file_stem()?);
    let fields: serde_json::Value = serde_json::from_slice(&files::read(record).ok()?).ok()?;
    let unpacked = fields["extracted_package_dir"]
        .as_str()
        .map(|folder| files::join(folder.as_ref(), "info/licenses"));
    Some(kept).filter(|kept| kept.exists()).or(unpacked)
}

fn is_licence_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["license", "eula", "notice", "copyright"].iter().any(|word| name.contains(word))
}
