//! A *layout*: the folders in which an installation may keep each kind of file. A *tree* is a
//! folder with subfolders such as `lib` and `include`, and a layout covers one or more trees.
//!
//! No two libraries, headers or tools in the catalog share a file name. So every library folder can
//! be searched for every library, and so on, and a layout need not know about components.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, System, files};
use cudascout_catalog::Kind;

use super::Folder;
use crate::packages::Packages;

/// A kind of file and the relative folders to search for it, in order, first for Linux and then for
/// Windows. `{arch}` stands for each of NVIDIA's folder names for the platform, and `{triplet}` for
/// its Debian multiarch name.
pub type FolderPatterns = (Kind, &'static [&'static str], &'static [&'static str]);

const ROOT_LIBRARIES: &[&str] = &[
    "lib64",
    "lib",
    "targets/{arch}/lib",
    "lib/{triplet}",
    "nvvm/lib64",
    "extras/CUPTI/lib64",
    "build/lib",
    "",
];

/// The folders to search below a root. They cover NVIDIA's toolkit and its archives, a conda
/// prefix, a distribution's `/usr`, and a build from source.
#[rustfmt::skip]
const ROOT: &[FolderPatterns] = &[
    (Kind::Lib, ROOT_LIBRARIES,
        &["bin/{arch}", "bin", "nvvm/bin/{arch}", "nvvm/bin", "extras/CUPTI/lib/{arch}", "extras/CUPTI/lib64", "lib", ""]),
    (Kind::Static, ROOT_LIBRARIES, &["lib/{arch}", "lib", ""]),
    (Kind::Header,
        &["include", "targets/{arch}/include", "include/cccl", "targets/{arch}/include/cccl", "include/{triplet}",
          "include/cuda", "nvvm/include", "extras/CUPTI/include", "build/include"],
        &["include/targets/{arch}/cccl", "include/targets/{arch}", "include", "include/cccl", "nvvm/include",
          "extras/CUPTI/include"]),
    (Kind::Tool,
        &["bin", "nvvm/bin", "compute-sanitizer", "lib/nvidia-cuda-toolkit/bin"],
        &["bin/x64", "bin/x86_64", "bin", "nvvm/bin", "compute-sanitizer"]),
    (Kind::Bitcode,
        &["nvvm/libdevice", "lib", "lib64", "lib/nvidia-cuda-toolkit/libdevice", "share/cuda", "build/lib"],
        &["nvvm/libdevice", "bin", "lib"]),
];

/// The folders of one CUDA installation to search for each kind of file, such as `lib64` for
/// libraries, and where its package metadata is.
#[derive(Default)]
pub struct Layout {
    /// The path that users know the installation by: a toolkit's root, or an environment's prefix.
    pub root: PathBuf,
    /// The top-level folders that `folders` are below, such as `/usr/local/cuda` or a wheel's
    /// `nvidia/cublas`. Two layouts with the same top-level folders are duplicates.
    pub trees: Vec<PathBuf>,
    pub folders: Vec<Folder>,
    pub packages: Packages,
    /// Whether these folders are searched for the NVIDIA driver. Driver libraries such as `libcuda`
    /// are taken only from such folders, and no other file is.
    pub is_driver: bool,
}

impl Layout {
    pub fn empty(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    pub fn of_root(system: &System, root: &Path) -> Self {
        let mut layout = Self::empty(root);
        layout.add_root(system, root, None);
        layout
    }

    pub fn add_root(&mut self, system: &System, root: &Path, cuda: Option<u32>) {
        self.add_tree(system, root, ROOT, cuda);
        // Debian's NVSHMEM packages keep a folder for each CUDA major. Trying 11 to 19 is
        // faster than listing `/usr/include`.
        if root.ends_with("usr") {
            for major in 11..20 {
                self.add(Kind::Header, root.join(format!("include/nvshmem_{major}")), Some(major));
            }
            let nvshmem = root.join("lib").join(system.target().triplet()).join("nvshmem");
            for (path, major) in files::versioned(&nvshmem, "") {
                for kind in [Kind::Lib, Kind::Static, Kind::Bitcode] {
                    self.add(kind, path.clone(), Some(major.major()));
                }
            }
        }
    }

    pub fn add_tree(
        &mut self,
        system: &System,
        tree: &Path,
        rows: &[FolderPatterns],
        cuda: Option<u32>,
    ) {
        self.trees.push(tree.to_owned());
        let is_cross = system.is_cross();
        for &(kind, linux, windows) in rows {
            let platform = if kind == Kind::Tool { system.host() } else { system.target() };
            let patterns = if platform.os() == Os::Linux { linux } else { windows };
            // In a cross build, search `targets` first: `include` and `lib64` hold the host's
            // files.
            let comes_first = |pattern: &&&str| is_cross && pattern.starts_with("targets");
            let others = patterns.iter().filter(|pattern| !comes_first(pattern));
            for pattern in patterns.iter().filter(comes_first).chain(others) {
                let mut add = |relative: &str| {
                    self.add(kind, system.openable_path(files::join(tree, relative)), cuda);
                };
                match pattern.split_once('{').map(|(before, rest)| (before, rest.split_once('}'))) {
                    Some((before, Some(("arch", after)))) => {
                        for arch in platform.folder_names() {
                            add(&[before, arch, after].concat());
                        }
                    }
                    Some((before, Some((_, after)))) => {
                        add(&[before, platform.triplet(), after].concat())
                    }
                    _ => add(pattern),
                }
            }
        }
    }

    pub fn add(&mut self, kind: Kind, path: PathBuf, cuda: Option<u32>) {
        self.folders.push(Folder { kind, path, cuda });
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(|folder| folder.path.as_path()).chain(self.packages.folders())
    }

    /// Moves `folder` to the front of the library folders, since the user or the loader named it
    /// explicitly.
    pub fn prefer_libraries_in(&mut self, folder: &Path) {
        self.folders.sort_by_key(|known| {
            !matches!(known.kind, Kind::Lib | Kind::Static) || known.path != folder
        });
    }
}
