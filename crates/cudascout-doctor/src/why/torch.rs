//! What `import torch` has loaded by the time that an extension is.

use std::path::Path;

use cudascout_base::{Via, files};
use cudascout_binary::Candidate;
use cudascout_binary::graph::{Graph, Imported, SystemLoader};
use cudascout_inspect::torch::is_torch_library;

use super::reader::tidy;

/// PyTorch opens this one with `RTLD_GLOBAL`, so its libraries' symbols serve every later module.
pub const GLOBAL_DEPENDENCIES: &str = "lib/libtorch_global_deps.so";

/// The libraries that importing the package in the folder `torch` loads.
pub fn imported_with(torch: &Path, loader: &SystemLoader<'_>) -> Imported {
    let own = files::names(&torch.join("lib"), is_torch_library).unwrap_or_default();
    let roots = own.iter().map(|name| torch.join("lib").join(name));
    let mut imported = Imported::new();
    for root in [files::join(torch, GLOBAL_DEPENDENCIES)].into_iter().chain(roots) {
        for node in Graph::of_file(&root, loader).nodes.iter().filter(|node| !node.is_late) {
            let Some((module, path)) = node.module.as_ref().zip(node.path()) else { continue };
            for name in [&node.name].into_iter().chain(&module.links.soname) {
                imported
                    .entry(name.clone())
                    .or_insert_with(|| Candidate { path: tidy(path), via: Via::Import("torch") });
            }
        }
    }
    imported
}
