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
    /// In the toolkit that it was built with.
    Toolkit,
    /// In this folder, relative to the program, such as `../lib`.
    Origin(PathBuf),
}

/// The toolkit that was linked. It is empty if CUDA was skipped.
#[derive(Clone, Debug, Default)]
pub struct Linked {
    home: Option<Home>,
    include_dirs: Vec<PathBuf>,
}

impl Linked {
    /// The toolkit, unless CUDA was skipped.
    pub fn toolkit(&self) -> Option<&Toolkit> {
        self.home.as_ref().map(Home::toolkit)
    }

    /// The release of the headers and the runtime.
    pub fn cuda(&self) -> Option<Version> {
        self.home.as_ref()?.release()
    }

    /// The folders to include from, for bindgen or `cc`.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }
}

impl Link {
    /// Links nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires a release: `12`, `>=12.4` or `>=12.4,<13`. Several calls all apply.
    pub fn cuda(mut self, requirement: &str) -> Self {
        self.requirements.push(requirement.to_owned());
        self
    }

    /// Links shared libraries, such as `cudart`, `cublas`, or the driver's `cuda`.
    pub fn libs(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.shared.extend(names.into_iter().map(Into::into));
        self
    }

    /// Links the static form of libraries, with all that they need.
    pub fn static_libs(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.archives.extend(names.into_iter().map(Into::into));
        self
    }

    /// Gives this package's programs an rpath. Cargo applies it to the calling package alone, so
    /// call it from the build script of the program, not of a library. Windows has no rpath.
    pub fn rpath(mut self, rpath: Rpath) -> Self {
        self.rpaths.push(rpath);
        self
    }

    /// Selects the toolkit, and prints Cargo's directives.
    pub fn emit(&self) -> Result<Linked> {
        let script = Script::start()?;
        let entries = self.entries()?;
        if script.skips() {
            return Ok(Linked::default());
        }
        let needs: Vec<_> =
            entries.iter().copied().filter(|entry| entry.tie != Tie::Driver).collect();
        let home = Home::or_below(&script.select(&self.requirements, &needs)?, &script.out_dir)?;
        script.announce(&home)?;
        self.emit_with(&script, &home)?;
        Ok(Linked { include_dirs: home.include_folders(), home: Some(home) })
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        let shared = self.shared.iter().map(|name| catalog::lookup(Kind::Lib, name));
        self.archives.iter().map(|name| catalog::lookup(Kind::Static, name)).chain(shared).collect()
    }

    pub(crate) fn emit_with(&self, script: &Script, home: &Home) -> Result<()> {
        let toolkit = home.toolkit();
        let (drivers, asked): (Vec<_>, Vec<_>) =
            self.entries()?.into_iter().partition(|entry| entry.tie == Tie::Driver);
        let (mut closure, mut late) = (Vec::<(Entry, PathBuf)>::new(), Vec::new());
        for entry in asked.iter().rev() {
            for node in toolkit.graph(*entry)?.dependencies_first() {
                let Some(Candidate { path, via: Via::Toolkit(_) }) = &node.winner else { continue };
                match node.cuda.map(|name| name.entry) {
                    Some(entry) if entry.tie == Tie::Driver => {}
                    Some(entry) if !node.is_late => {
                        if closure.iter().all(|(known, _)| *known != entry) {
                            closure.push((entry, path.clone()));
                        }
                    }
                    _ => late.push(path.clone()),
                }
            }
        }
        // A linker wants each library before those that it needs.
        closure.reverse();
        script.watch_files(&Vec::from_iter(
            closure.iter().filter_map(|(_, path)| files::real(path).ok()),
        ))?;

        warn_of_two_runtimes(&asked);
        let linker = Linker { script, home, asked, closure, late };
        match toolkit.system().target().os() {
            Os::Windows => linker.emit_for_windows(&drivers),
            _ => linker.emit_for_linux(&drivers, &self.rpaths),
        }
    }
}

/// One script may ask for the runtime in several calls.
fn warn_of_two_runtimes(asked: &[Entry]) {
    static SEEN: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    let has_both = || SEEN.iter().all(|seen| seen.load(Ordering::Relaxed));
    let had_both = has_both();
    for (seen, name) in SEEN.iter().zip(["cudart", "cudart_static"]) {
        seen.fetch_or(asked.iter().any(|entry| entry.name == name), Ordering::Relaxed);
    }
    if has_both() && !had_both {
        warn(
            "the CUDA runtime is linked both statically and as a shared library, so the program \
              may still need the shared one; ask for one kind in every `Link` and `Kernels`",
        );
    }
}
