//! Tells which version and release a given copy of a CUDA library is.

use std::path::Path;

use cudascout_base::System;
use cudascout_catalog::{Entry, Kind};
use cudascout_engine::{Found, Request, Survey};

/// Identifies the copy of `library` whose path, with symlinks followed, is `real`.
///
/// If it is not among the `known` copies, its own folder is searched as if that were a toolkit.
pub fn identify_copy(
    system: &System,
    library: Entry,
    real: &Path,
    known: impl IntoIterator<Item = Found>,
) -> Option<Found> {
    let is_same_file = |copy: &Found| system.real_path(copy.path()).is_ok_and(|path| path == real);
    known.into_iter().find(is_same_file).or_else(|| {
        let empty = System::new(system.host()).with_target(system.target());
        let survey = Request::new().system(empty).toolkit(real.parent()?).survey().ok()?;
        copies_in(&survey, library).into_iter().find(is_same_file)
    })
}

/// Returns every usable copy of a library that a survey found, the selected toolkit's first.
pub fn copies_in(survey: &Survey, library: Entry) -> Vec<Found> {
    survey
        .toolkit()
        .and_then(|toolkit| toolkit.locate_all(Kind::Lib, library.name))
        .unwrap_or_default()
}
