//! A second home beside the first, which differs only in its nvcc.
//!
//! Build systems find nvcc by `PATH`, by a variable, or below `CUDA_HOME`, and keep its path. So
//! that one path must work both with the cache and without.

use std::path::{Path, PathBuf};

use cudascout_base::Context;
use cudascout_base::{Result, files, storage};

use super::item::Item;
use super::plan::Plan;
use super::{inventory, stand_ins, sync};

/// Makes it, or brings it up to date. It is of no use once `owner` is gone.
pub fn make(home: &Path, owner: &Path, request: &[u8]) -> Result<PathBuf> {
    let mut plan = Plan { roots: vec![owner.to_owned(), home.to_owned()], ..Plan::default() };
    plan.add("bin/nvcc", stand_ins::script(&home.join("bin/nvcc"))?);
    for name in files::names(&home.join("bin"), |_| true).cannot("read", home)? {
        plan.link_into("bin", &home.join("bin").join(name));
    }
    let is_shown = |name: &str| !["bin", inventory::FILE, storage::HOME_RECORD].contains(&name);
    for name in files::names(home, is_shown).cannot("read", home)? {
        plan.add(&name, Item::Link(home.join(&name)));
    }
    let path = home.with_file_name(format!("{}{}", files::name_of(home), storage::CACHED_HOME));
    sync::bring_up_to_date(&path, &plan, request).map(|_| path)
}
