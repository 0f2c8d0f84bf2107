//! Merging include folders, so that each component's headers come from its own installation.

use std::path::Path;

use cudascout_base::{Os, files};
use cudascout_catalog::{self as catalog, Entry, Kind};
use cudascout_engine::{Resolution, ResolvedPart};

use super::plan::{Plan, is_dedicated};

pub fn add(plan: &mut Plan, resolution: &Resolution) {
    let mut folders: Vec<(&Path, Vec<Entry>)> = Vec::new();
    for ResolvedPart { entry: set, path, .. } in resolution.of_kind(Kind::Header) {
        // CUDA 13 has CCCL in `include/cccl`, and a part of it beside that.
        let is_nested = set.name == "cccl" && path.ends_with("cccl");
        let folder = path.parent().filter(|_| is_nested).unwrap_or(path);
        match folders.iter_mut().find(|(known, _)| *known == folder) {
            Some((_, served)) => served.push(*set),
            None => folders.push((folder, vec![*set])),
        }
        if set.name == "nvvm" {
            plan.link_into("nvvm/include", &folder.join("nvvm.h"));
        }
    }

    let all_sets: Vec<_> = catalog::entries().filter(|entry| entry.kind == Kind::Header).collect();
    let mut strays = Vec::new();
    for (folder, served) in folders {
        let is_dedicated = is_dedicated(folder);
        let is_wanted = |name: &str| !name.starts_with("__init__") && name != "__pycache__";
        let has_marker = |set: Entry| folder.join(&set.file_names(Os::Linux)[0]).exists();
        for name in files::names(folder, is_wanted).unwrap_or_default() {
            let claims = all_sets.iter().filter_map(|set| Some((set.claim_on(&name)?, *set)));
            match claims.max_by_key(|(strength, _)| *strength).map(|(_, owner)| owner) {
                Some(owner) if served.contains(&owner) => {
                    plan.link_into("include", &folder.join(name))
                }
                // It belongs to a copy of a component that another installation's replaces.
                Some(owner) if has_marker(owner) => {}
                _ if is_dedicated => strays.push(folder.join(name)),
                _ => {}
            }
        }
    }
    strays.iter().for_each(|stray| plan.link_into("include", stray));
}
