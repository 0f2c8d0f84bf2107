//! Telling a folder that has only CUDA's files from one that is shared with other software.

use std::path::Path;

use cudascout_base::files;
use cudascout_engine::{nix, site_packages_of};

/// Returns whether everything in an include or library folder belongs to CUDA. That is true of
/// `/usr/local/cuda/include` or a wheel's folder, but not of `/usr/include` or conda's `lib`.
pub fn is_cuda_only(folder: &Path) -> bool {
    let is_toolkit_subfolder = |name: &str| matches!(name, "targets" | "nvvm" | "CUPTI");
    let is_toolkit = |root: &Path| {
        let mut names =
            root.ancestors().take(2).map(|ancestor| files::name_of(ancestor).to_ascii_lowercase());
        names.any(|name| name.split(|c: char| !c.is_ascii_alphabetic()).next() == Some("cuda"))
            && root.join("nvvm").is_dir()
            && !cudascout_engine::is_conda_environment(root)
    };
    folder
        .ancestors()
        .skip(1)
        .take(2)
        .any(|ancestor| is_toolkit_subfolder(files::name_of(ancestor)))
        || folder.parent().is_some_and(is_toolkit)
        || folder.parent().is_some_and(nix::is_marked)
        || site_packages_of(folder).is_some()
}
