//! Finds CUDA at paths that the user gives: in `--toolkit`, and in variables such as `CUDA_HOME`
//! that other tools read too.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cudascout_base::{Error, PathProblem, Reason, Result, Source, Via, vars};
use cudascout_catalog as catalog;

use super::detect_layout::layouts_at;
use super::reads::Reads;
use super::{Search, SourceResults, nix};
use crate::settings::Given;
use crate::site::Site;

pub(super) const LIBRARY_PATH: Reads =
    Reads { pointers: &[vars::CUDA_LIBRARY_PATH], ..Reads::NOTHING };

pub(super) const ROOTS: Reads = Reads { pointers: &vars::ROOTS, ..Reads::NOTHING };

/// Searches the folders from `--toolkit` or `CUDASCOUT_TOOLKIT`. Unlike with other variables, it is
/// an error if one of them holds no CUDA.
pub fn pin(found: &mut SourceResults, pin: &Given<Vec<PathBuf>>) -> Result<()> {
    let error_for = |path: &Path, problem: PathProblem| {
        Error::not_found(format!("{} ({}) {problem}", path.display(), pin.via))
            .with_help("name a toolkit's root, a virtual environment or a conda prefix".to_owned())
    };
    for path in &pin.value {
        let sites = sites_at(found, Source::Pinned, &pin.via, path, None);
        found.sites.extend(
            sites.map_err(|problem| error_for(path, problem).with_trail(found.trail.clone()))?,
        );
    }
    Ok(())
}

pub fn library_path(search: &Search, found: &mut SourceResults) {
    let list = search.system.var(vars::CUDA_LIBRARY_PATH).unwrap_or_default();
    for path in search.system.parse_user_paths(list) {
        add_or_warn(found, vars::CUDA_LIBRARY_PATH, &path, None);
    }
}

pub fn roots(search: &Search, found: &mut SourceResults) {
    let mut any_set = false;
    for name in vars::ROOTS {
        let Some(value) = search.system.var(name) else { continue };
        any_set = true;
        // CMake's `CUDAToolkit_ROOT` may be a list, which is separated by `;` on every platform.
        let paths = match value.to_str() {
            Some(list) => list.split(';').map(AsRef::as_ref).collect(),
            None => vec![value],
        };
        for path in paths.into_iter().filter_map(|path| search.system.parse_user_path(path)) {
            // Nix's setup hooks list every CUDA output in this variable, even outputs that only
            // propagate others. Leave those to the Nix source.
            if !(nix::is_active(&search.system) && nix::is_marked(&path)) {
                add_or_warn(found, name, &path, None);
            }
        }
    }
    if !any_set {
        found.note_empty(Source::Variable, Reason::NoRootVariable);
    }
}

/// Searches the folders that components' own variables name, such as `CUDNN_PATH`.
pub fn of_components(search: &Search, found: &mut SourceResults) {
    for component in catalog::components() {
        let Some(name) = component.variable else { continue };
        if let Some(path) = search.system.path_var(name) {
            add_or_warn(found, name, &path, Some(component));
        }
    }
}

type OnlyComponent = Option<&'static catalog::Component>;

pub(super) fn add_or_warn(
    found: &mut SourceResults,
    variable: &'static str,
    path: &Path,
    only_component: OnlyComponent,
) {
    match sites_at(found, Source::Variable, &Via::Variable(variable), path, only_component) {
        Ok(sites) => found.sites.extend(sites),
        Err(problem) => found.warn(Source::Variable, variable, path, problem),
    }
}

/// Returns the places at `path` that hold a usable CUDA file, or else what is wrong with the path.
fn sites_at(
    found: &mut SourceResults,
    source: Source,
    via: &Via,
    path: &Path,
    only_component: OnlyComponent,
) -> Result<Vec<Arc<Site>>, PathProblem> {
    if !path.is_absolute() {
        return Err(PathProblem::Relative);
    }
    let layouts = layouts_at(&found.system, path)?;
    let sites = layouts.into_iter().map(|layout| {
        let mut site = Site::new(&found.system, source, via.clone(), layout);
        site.only_component = only_component;
        Arc::new(site)
    });
    let (useful, useless): (Vec<_>, Vec<_>) =
        sites.partition(|site| site.all_files().any(|file| file.defect.is_none()));
    if !useful.is_empty() {
        return Ok(useful);
    }
    let wanted = only_component.map_or("CUDA", |component| component.name);
    let mut problem = PathProblem::HoldsNo(wanted);
    for step in useless.iter().flat_map(|site| site.defects()) {
        found.trail.push(step);
        problem = PathProblem::HoldsNoUsable(wanted);
    }
    Err(problem)
}
