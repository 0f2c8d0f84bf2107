//! The libraries that `import torch` has already loaded when an extension is loaded.

use std::path::Path;

use cudascout_base::{Via, files};
use cudascout_binary::Candidate;
use cudascout_binary::graph::{Graph, Imported, SystemLoader};
use cudascout_inspect::torch::is_torch_library;

use super::reader::without_dot_dot;

/// The library that PyTorch opens with `RTLD_GLOBAL`, relative to its folder. The symbols of its
/// dependencies are then available to every later module.
pub const GLOBAL_DEPENDENCIES: &str = "lib/libtorch_global_deps.so";

/// Returns the libraries that `import torch` loads. `torch` is the package's folder.
pub fn imported_with(torch: &Path, loader: &SystemLoader<'_>) -> Imported {
    let torch_libraries = files::names(&torch.join("lib"), is_torch_library).unwrap_or_default();
    let roots = torch_libraries.iter().map(|name| torch.join("lib").join(name));
    let mut imported = Imported::new();
    for root in [files::join(torch, GLOBAL_DEPENDENCIES)].into_iter().chain(roots) {
        for node in Graph::of_file(&root, loader).nodes.iter().filter(|node| !node.is_lazy) {
            let Some((module, path)) = node.module.as_ref().zip(node.path()) else { continue };
            for name in [&node.name].into_iter().chain(&module.links.soname) {
                imported.entry(name.clone()).or_insert_with(|| Candidate {
                    path: without_dot_dot(path),
                    via: Via::Import("torch"),
                });
            }
        }
    }
    imported
}
