//! The folder layout of NVIDIA's cuDNN installer for Windows.

use std::path::Path;

use cudascout_base::{Os, System, files};
use cudascout_catalog::Kind;

use crate::site::{FolderPatterns, Layout};

/// Returns the layout of a cuDNN from NVIDIA's Windows installer, if `root` is one. That installer
/// makes a subfolder for each CUDA release in `bin`, `include` and `lib`.
pub fn layout_at(system: &System, root: &Path) -> Option<Layout> {
    const LIBRARIES: &[FolderPatterns] = &[(Kind::Lib, &[], &["{arch}", ""])];
    const HEADERS: &[FolderPatterns] = &[(Kind::Header, &[], &[""])];
    if system.target().os() != Os::Windows {
        return None;
    }
    let mut layout = Layout::of_root(system, root);
    for (folder, rows) in [("bin", LIBRARIES), ("include", HEADERS)] {
        for (tree, cuda) in files::versioned(&root.join(folder), "") {
            layout.add_tree(system, &tree, rows, Some(cuda.major()));
        }
    }
    (layout.trees.len() > 1).then_some(layout)
}
