//! Forcing a project to rebuild after its toolkit has changed.
//!
//! Make, Cargo and setuptools decide what to rebuild from the modification times of the sources,
//! and uv from that of `pyproject.toml`. None of them notices a different compiler, so those files
//! are touched. Their contents do not change.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cudascout_base::{Error, Result, System, files, storage};
use cudascout_engine::{Project, VenvSettings, is_conda_environment};
use cudascout_store::{Digest, disk};

/// The files that mark the root folder of a project.
const BUILD_FILES: [&str; 6] =
    ["pyproject.toml", "setup.py", "Cargo.toml", "Makefile", "makefile", "GNUmakefile"];

/// Returns whether `folder` has a Makefile, or the build file of a Python or Cargo project.
pub fn has_build_file(folder: &Path) -> bool {
    BUILD_FILES.iter().any(|name| folder.join(name).exists())
}

/// The outcome of [`touch_if_toolkit_changed`], which forces a rebuild by updating the modification
/// times of a project's CUDA sources.
#[derive(Default)]
pub struct Touched {
    /// Whether the sources' modification times were updated because the project's last build is
    /// known to have used another toolkit.
    pub toolkit_changed: bool,
    /// The first error from updating a source's modification time after a change of toolkit.
    pub failure: Option<Error>,
}

/// Records that the project in `folder` now uses the toolkit with the ID `toolkit`, and touches its
/// CUDA sources if it used another one before.
///
/// If nothing was recorded, the sources are touched only if there is a `cudascout.toml`. Such a
/// project may have been built with any toolkit, while another folder may not use CUDA at all.
pub fn touch_if_toolkit_changed(folder: &Path, toolkit: &str, system: &System) -> Result<Touched> {
    let builds = storage::builds(system)?;
    let record = builds.join(Digest::default().text(files::real_or_same(folder)).hex());
    let (earlier, mut sources) = (files::read_text(&record), Vec::new());
    if earlier.as_deref() == Some(toolkit) {
        return Ok(Touched::default());
    }
    if earlier.is_some() || folder.join(Project::FILE).exists() {
        add_sources(folder, &mut sources);
    }
    let failures = Vec::from_iter(
        sources.iter().filter_map(|file| disk::set_modified(file, SystemTime::now()).err()),
    );
    disk::create_folder(&builds)?;
    disk::write(&record, toolkit.as_bytes())?;
    let toolkit_changed = earlier.is_some() && !sources.is_empty();
    let failure = if toolkit_changed { failures.into_iter().next() } else { None };
    Ok(Touched { toolkit_changed, failure })
}

fn add_sources(folder: &Path, sources: &mut Vec<PathBuf>) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
        if kind.is_dir() && has_own_sources(&path) {
            add_sources(&path, sources);
        } else if kind.is_file() && starts_a_cuda_build(&path) {
            sources.push(path);
        }
    }
}

/// Returns whether to look for sources in `folder`. Hidden folders, Python and conda environments,
/// and tagged caches such as Cargo's `target` are skipped.
fn has_own_sources(folder: &Path) -> bool {
    !files::name_of(folder).starts_with('.')
        && !VenvSettings::exist_in(folder)
        && !is_conda_environment(folder)
        && !folder.join("CACHEDIR.TAG").exists()
}

/// Returns whether touching `file` makes a build tool compile CUDA code again.
fn starts_a_cuda_build(file: &Path) -> bool {
    let mentions_cuda =
        |text: String| ["cuda", "nvcc"].iter().any(|word| text.to_lowercase().contains(word));
    match files::name_of(file) {
        "pyproject.toml" | "setup.py" => true,
        "build.rs" => files::read_text(file).is_some_and(mentions_cuda),
        name if [".c", ".cc", ".cpp", ".cxx"].iter().any(|extension| name.ends_with(extension)) => {
            files::read_text(file).is_some_and(mentions_cuda)
        }
        name => name.ends_with(".cu"),
    }
}
