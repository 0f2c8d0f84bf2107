mod directives;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use cudascout::{Kind, Os, Result, Toolkit, Version};
use cudascout_base::{Via, files};
use cudascout_binary::Candidate;
use cudascout_catalog::{self as catalog, Entry, Tie};
use cudascout_home::Home;

use self::directives::Linker;
use crate::script::{Script, warn};

/// Links CUDA's libraries to the crate, for Cargo's target.
///
/// `cargo run` and `cargo test` then work with no `LD_LIBRARY_PATH`, also in the crates that
/// depend on this one.
///
/// ```no_run
/// let linked = cudascout_build::Link::new().cuda(">=12.4").libs(["cublas", "cuda"]).emit()?;
/// let for_bindgen = linked.include_dirs().iter().map(|folder| format!("-I{}", folder.display()));
/// # Ok::<(), cudascout_build::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Link {
    requirements: Vec<String>,
    shared: Vec<String>,
    archives: Vec<String>,
    rpaths: Vec<Rpath>,
}

/// Where a built program looks for CUDA's libraries when Cargo does not start it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Rpath {
    /// Look in the toolkit that the program was built with.
    Toolkit,
    /// Look in this folder, which is relative to the program, such as `../lib`.
    Origin(PathBuf),
}

/// The result of [`Link::emit`]. It is empty if CUDA was skipped, as on docs.rs.
#[derive(Clone, Debug, Default)]
pub struct Linked {
    home: Option<Home>,
    include_dirs: Vec<PathBuf>,
}

impl Linked {
    /// Returns the toolkit that was linked, or `None` if CUDA was skipped.
    pub fn toolkit(&self) -> Option<&Toolkit> {
        self.home.as_ref().map(Home::toolkit)
    }

    /// Returns the CUDA version of the headers and the runtime, if it is known.
    pub fn cuda(&self) -> Option<Version> {
        self.home.as_ref()?.release()
    }

    /// Returns CUDA's include folders, to pass to bindgen or `cc`.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }
}

impl Link {
    /// Creates a builder with no libraries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires a CUDA version, such as `12`, `>=12.4` or `>=12.4,<13`. If this is called several
    /// times, every requirement must be met.
    pub fn cuda(mut self, requirement: &str) -> Self {
        self.requirements.push(requirement.to_owned());
        self
    }

    /// Links shared libraries, such as `cudart`, `cublas`, or the driver's `cuda`.
    pub fn libs(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.shared.extend(names.into_iter().map(Into::into));
        self
    }

    /// Links libraries statically, together with their dependencies.
    pub fn static_libs(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.archives.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds an rpath to this package's programs. Cargo applies it only to the calling package, so
    /// call this from the build script of the program, not of a library. It has no effect on
    /// Windows.
    pub fn rpath(mut self, rpath: Rpath) -> Self {
        self.rpaths.push(rpath);
        self
    }

    /// Selects a toolkit, and prints the directives that make Cargo link the libraries.
    pub fn emit(&self) -> Result<Linked> {
        let script = Script::start()?;
        let entries = self.entries()?;
        if script.skips_cuda() {
            return Ok(Linked::default());
        }
        let needs: Vec<_> =
            entries.iter().copied().filter(|entry| entry.tie != Tie::Driver).collect();
        let home =
            Home::with_fallback(&script.select(&self.requirements, &needs)?, &script.out_dir)?;
        script.emit_version_and_metadata(&home)?;
        self.emit_with(&script, &home)?;
        Ok(Linked { include_dirs: home.include_folders(), home: Some(home) })
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        let shared = self.shared.iter().map(|name| catalog::lookup(Kind::Lib, name));
        self.archives.iter().map(|name| catalog::lookup(Kind::Static, name)).chain(shared).collect()
    }

    pub(crate) fn emit_with(&self, script: &Script, home: &Home) -> Result<()> {
        let toolkit = home.toolkit();
        let (drivers, requested): (Vec<_>, Vec<_>) =
            self.entries()?.into_iter().partition(|entry| entry.tie == Tie::Driver);
        let (mut closure, mut loaded_on_first_use) = (Vec::<(Entry, PathBuf)>::new(), Vec::new());
        for entry in requested.iter().rev() {
            for node in toolkit.graph(*entry)?.dependencies_first() {
                let Some(Candidate { path, via: Via::Toolkit(_) }) = &node.chosen else { continue };
                match node.cuda.map(|name| name.entry) {
                    Some(entry) if entry.tie == Tie::Driver => {}
                    Some(entry) if !node.is_lazy => {
                        if closure.iter().all(|(known, _)| *known != entry) {
                            closure.push((entry, path.clone()));
                        }
                    }
                    _ => loaded_on_first_use.push(path.clone()),
                }
            }
        }
        // The linker needs each library to be listed before its dependencies.
        closure.reverse();
        script.watch_files(&Vec::from_iter(
            closure.iter().filter_map(|(_, path)| files::real(path).ok()),
        ))?;

        warn_of_two_runtimes(&requested);
        let linker = Linker { script, home, requested, closure, loaded_on_first_use };
        match toolkit.system().target().os() {
            Os::Windows => linker.emit_for_windows(&drivers),
            _ => linker.emit_for_linux(&drivers, &self.rpaths),
        }
    }
}

/// Warns, once, if the CUDA runtime is linked both statically and dynamically. The state is global,
/// since one build script may request the runtime in several calls.
fn warn_of_two_runtimes(requested: &[Entry]) {
    static SEEN: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    let has_both = || SEEN.iter().all(|seen| seen.load(Ordering::Relaxed));
    let had_both = has_both();
    for (seen, name) in SEEN.iter().zip(["cudart", "cudart_static"]) {
        seen.fetch_or(requested.iter().any(|entry| entry.name == name), Ordering::Relaxed);
    }
    if has_both() && !had_both {
        warn(
            "the CUDA runtime is linked both statically and as a shared library, so the program \
              may still need the shared one; ask for one kind in every `Link` and `Kernels`",
        );
    }
}
