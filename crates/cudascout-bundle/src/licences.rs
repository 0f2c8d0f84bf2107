//! The licences of NVIDIA's libraries: where their texts are, and what they let be passed on.

use std::path::{Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::files;
use cudascout_catalog::Entry;
use cudascout_engine::{Found, InstalledPackage, Manager};
use cudascout_store::disk;

/// From attachment A of the CUDA Toolkit's EULA of 2026-01-26.
const LISTED_LIBRARIES: &str = "cudart cublas cublasLt nvblas cufft cufftw cufile cufile_rdma cupti \
    curand cusolver cusparse nvJitLink nvToolsExt nvjpeg nvrtc nvrtc-builtins nvvm";
/// The EULA lists all of NPP, cuDNN's licence all its run-time libraries, and NCCL's is BSD.
const LISTED_COMPONENTS: [&str; 3] = ["npp", "cudnn", "nccl"];
/// As far as `targets/x86_64-linux/lib/libcudart.so` is below its toolkit.
const MAX_DEPTH: usize = 4;

pub fn is_redistributable(library: Entry) -> bool {
    LISTED_LIBRARIES.split(' ').any(|name| name == library.name)
        || LISTED_COMPONENTS.contains(&library.component.name)
}

/// The SHA-256 of a text, in hexadecimal.
pub fn digest(text: &Path) -> Option<String> {
    Some(Digest::of_file(text).ok()?.to_string())
}

/// The texts that came with a library: in its package, or else in a folder above it.
pub fn texts(component: &str, library: &Path, found: Option<&Found>) -> Vec<PathBuf> {
    let packaged = found.and_then(Found::package).map(|package| of_package(&package));
    let above = library.ancestors().skip(1).take(MAX_DEPTH);
    // Debian keeps them apart from the libraries, and so does a bundle.
    let apart = ["share/doc/nvidia-cuda-toolkit".to_owned(), format!("licenses/{component}")];
    let folders = above.flat_map(|folder| {
        [folder.to_owned(), files::join(folder, &apart[0]), files::join(folder, &apart[1])]
    });
    let nvidias = |folder: PathBuf| {
        let names = files::names(&folder, is_named_like_one).unwrap_or_default();
        let is_cuda_component = |path: &PathBuf| {
            files::read_text_start(path, 4096).is_some_and(|text| {
                text.contains("NVIDIA") && text.to_lowercase().contains("license agreement")
            })
        };
        names.iter().map(|name| folder.join(name)).filter(is_cuda_component).collect::<Vec<_>>()
    };
    packaged
        .into_iter()
        .chain(folders.map(nvidias))
        .find(|texts| !texts.is_empty())
        .unwrap_or_default()
}

fn of_package(package: &InstalledPackage) -> Vec<PathBuf> {
    let folder = match package.manager {
        Manager::Pip => Some(package.record.clone()),
        Manager::Conda => of_conda(&package.record),
        Manager::Nix => None,
    };
    let all = folder.iter().flat_map(|folder| disk::walk(folder)).map(|(path, _)| path);
    cudascout_base::distinct(all.filter(|path| is_named_like_one(files::name_of(path))))
}

/// conda leaves a licence where it unpacked the package. `cudascout install` keeps it in the prefix.
fn of_conda(record: &Path) -> Option<PathBuf> {
    let kept = files::join(record.ancestors().nth(2)?, "share/licenses").join(record.file_stem()?);
    let fields: serde_json::Value = serde_json::from_slice(&files::read(record).ok()?).ok()?;
    let unpacked = fields["extracted_package_dir"]
        .as_str()
        .map(|folder| files::join(folder.as_ref(), "info/licenses"));
    Some(kept).filter(|kept| kept.exists()).or(unpacked)
}

fn is_named_like_one(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["license", "eula", "notice", "copyright"].iter().any(|word| name.contains(word))
}
