//! The generated `CUDA_HOME` (home) that `--cache` uses: a folder of links to the ordinary one,
//! except that its nvcc is a script that can use the cache.
//!
//! Build systems find nvcc through `PATH`, a variable or `CUDA_HOME`, and record its path. So the
//! script at that path must work both with the cache and without.

use std::path::{Path, PathBuf};

use cudascout_base::Context;
use cudascout_base::{Result, files, storage};

use super::item::Item;
use super::plan::Plan;
use super::{inventory, sync, wrappers};

/// Creates or updates the `--cache` variant of `home`, and returns its path. `prune` removes it
/// once `owner`, the installation or project of `home`, is gone.
pub fn make(home: &Path, owner: &Path, request: &[u8]) -> Result<PathBuf> {
    let mut plan = Plan { roots: vec![owner.to_owned(), home.to_owned()], ..Plan::default() };
    plan.add("bin/nvcc", wrappers::script(&home.join("bin/nvcc"))?);
    for name in files::names(&home.join("bin"), |_| true).cannot("read", home)? {
        plan.link_into("bin", &home.join("bin").join(name));
    }
    let is_linked = |name: &str| !["bin", inventory::FILE, storage::HOME_RECORD].contains(&name);
    for name in files::names(home, is_linked).cannot("read", home)? {
        plan.add(&name, Item::Link(home.join(&name)));
    }
    let path = home.with_file_name(format!("{}{}", files::name_of(home), storage::CACHED_HOME));
    sync::bring_up_to_date(&path, &plan, request).map(|_| path)
}
