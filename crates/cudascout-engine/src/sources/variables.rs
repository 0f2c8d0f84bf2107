//! Paths that the user states: the pin, and the variables that other tools read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cudascout_base::{Error, PathProblem, Reason, Result, Source, Via, vars};
use cudascout_catalog as catalog;

use super::place::layouts_at;
use super::reads::Reads;
use super::{Leads, Search, nix};
use crate::settings::Given;
use crate::site::Site;

pub(super) const LIBRARY_PATH: Reads =
    Reads { pointers: &[vars::CUDA_LIBRARY_PATH], ..Reads::NOTHING };

pub(super) const ROOTS: Reads = Reads { pointers: &vars::ROOTS, ..Reads::NOTHING };

pub fn pin(found: &mut Leads, pin: &Given<Vec<PathBuf>>) -> Result<()> {
    let refuse = |path: &Path, problem: PathProblem| {
        Error::not_found(format!("{} ({}) {problem}", path.display(), pin.via))
            .with_help("name a toolkit's root, a virtual environment or a conda prefix".to_owned())
    };
    for path in &pin.value {
        let sites = sites_at(found, Source::Pinned, &pin.via, path, None);
        found.sites.extend(
            sites.map_err(|problem| refuse(path, problem).with_trail(found.trail.clone()))?,
        );
    }
    Ok(())
}

pub fn library_path(search: &Search, found: &mut Leads) {
    let list = search.system.var(vars::CUDA_LIBRARY_PATH).unwrap_or_default();
    for path in search.system.typed_paths(list) {
        add_or_warn(found, vars::CUDA_LIBRARY_PATH, &path, None);
    }
}

pub fn roots(search: &Search, found: &mut Leads) {
    let mut any_set = false;
    for name in vars::ROOTS {
        let Some(value) = search.system.var(name) else { continue };
        any_set = true;
        // CMake's `CUDAToolkit_ROOT` may be a list, which has `;` on every platform.
        let paths = match value.to_str() {
            Some(list) => list.split(';').map(AsRef::as_ref).collect(),
            None => vec![value],
        };
        for path in paths.into_iter().filter_map(|path| search.system.typed_path(path)) {
            // Nix's hooks list each output here, even those that only propagate others.
            if !(nix::is_active(&search.system) && nix::is_marked(&path)) {
                add_or_warn(found, name, &path, None);
            }
        }
    }
    if !any_set {
        found.note_empty(Source::Variable, Reason::NoRootVariable);
    }
}

pub fn of_components(search: &Search, found: &mut Leads) {
    for component in catalog::components() {
        let Some(name) = component.variable else { continue };
        if let Some(path) = search.system.path_var(name) {
            add_or_warn(found, name, &path, Some(component));
        }
    }
}

type Only = Option<&'static catalog::Component>;

pub(super) fn add_or_warn(found: &mut Leads, variable: &'static str, path: &Path, only: Only) {
    match sites_at(found, Source::Variable, &Via::Variable(variable), path, only) {
        Ok(sites) => found.sites.extend(sites),
        Err(problem) => found.warn(Source::Variable, variable, path, problem),
    }
}

/// The sites at `path` that hold something usable, or what is wrong with it.
fn sites_at(
    found: &mut Leads,
    source: Source,
    via: &Via,
    path: &Path,
    only: Only,
) -> Result<Vec<Arc<Site>>, PathProblem> {
    if !path.is_absolute() {
        return Err(PathProblem::Relative);
    }
    let layouts = layouts_at(&found.system, path)?;
    let sites = layouts.into_iter().map(|layout| {
        let mut site = Site::new(&found.system, source, via.clone(), layout);
        site.only = only;
        Arc::new(site)
    });
    let (useful, useless): (Vec<_>, Vec<_>) =
        sites.partition(|site| site.all_files().any(|file| file.defect.is_none()));
    if !useful.is_empty() {
        return Ok(useful);
    }
    let wanted = only.map_or("CUDA", |component| component.name);
    let mut problem = PathProblem::HoldsNo(wanted);
    for step in useless.iter().flat_map(|site| site.defects()) {
        found.trail.push(step);
        problem = PathProblem::HoldsNoUsable(wanted);
    }
    Err(problem)
}
