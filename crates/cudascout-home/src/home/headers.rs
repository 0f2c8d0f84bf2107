//! Merging several include folders into the `include` of a generated `CUDA_HOME`, so that each
//! component's headers come from the installation that was selected for that component.

use std::path::Path;

use cudascout_base::{Os, files};
use cudascout_catalog::{self as catalog, Entry, Kind};
use cudascout_engine::{Resolution, ResolvedPart};

use super::cuda_folder::is_cuda_only;
use super::plan::Plan;

/// Adds the headers of each selected component to the plan.
pub fn add(plan: &mut Plan, resolution: &Resolution) {
    // Each include folder, with the header sets that were selected from it.
    let mut folders: Vec<(&Path, Vec<Entry>)> = Vec::new();
    for ResolvedPart { entry: set, path, .. } in resolution.of_kind(Kind::Header) {
        // CUDA 13 has most of CCCL in `include/cccl` and the rest directly in `include`.
        let is_nested = set.name == "cccl" && path.ends_with("cccl");
        let folder = if is_nested { path.parent().unwrap_or(path) } else { path };
        match folders.iter_mut().find(|(known, _)| *known == folder) {
            Some((_, selected_sets)) => selected_sets.push(*set),
            None => folders.push((folder, vec![*set])),
        }
        if set.name == "nvvm" {
            plan.link_into("nvvm/include", &folder.join("nvvm.h"));
        }
    }

    let all_sets: Vec<_> = catalog::entries().filter(|entry| entry.kind == Kind::Header).collect();
    let mut unknown_headers = Vec::new();
    for (folder, selected_sets) in folders {
        let is_cuda_only = is_cuda_only(folder);
        let is_wanted = |name: &str| !name.starts_with("__init__") && name != "__pycache__";
        let has_main_header = |set: Entry| folder.join(&set.file_names(Os::Linux)[0]).exists();
        for name in files::names(folder, is_wanted).unwrap_or_default() {
            // A name belongs to the header set whose pattern matches it most closely.
            let claims = all_sets.iter().filter_map(|set| Some((set.match_score(&name)?, *set)));
            match claims.max_by_key(|(strength, _)| *strength).map(|(_, owner)| owner) {
                Some(owner) if selected_sets.contains(&owner) => {
                    plan.link_into("include", &folder.join(name))
                }
                // This folder has the component too, but another installation's copy of it was
                // selected.
                Some(owner) if has_main_header(owner) => {}
                _ if is_cuda_only => unknown_headers.push(folder.join(name)),
                _ => {}
            }
        }
    }
    // Headers that the catalog does not know are added last, so that they replace no known header.
    unknown_headers.iter().for_each(|header| plan.link_into("include", header));
}
