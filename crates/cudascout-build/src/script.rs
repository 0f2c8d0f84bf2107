//! A build script's interface to Cargo: the variables that Cargo sets, and the directives that the
//! script prints.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout::{Arch, Error, Os, Platform, Request, Result, System, Toolkit};
use cudascout_base::{Requirement, distinct, files, logging, vars};
use cudascout_catalog as catalog;
use cudascout_engine::Project;
use cudascout_hardware::{VISIBLE_DEVICES, kernel};
use cudascout_home::Home;

/// The platform that is assumed on a host that CUDA does not support, so that a build script can
/// still run and skip CUDA.
const FALLBACK_HOST: Platform = Platform::new(Os::Linux, Arch::X86_64);

/// Prefixes of the variables that get no `rerun-if-env-changed` directive. Cargo sets the first
/// five itself, and reruns the script when they change. `PWD` would rerun it after every `cd`. The
/// last four change no output, and if one contained a password, Cargo would write it to disk.
const UNWATCHED: [&str; 10] = [
    "CARGO_",
    "DEP_",
    "OUT_DIR",
    "TARGET",
    "NUM_JOBS",
    "PWD",
    vars::JOURNAL,
    vars::RELAY,
    vars::REMOTE,
    vars::OFFLINE,
];

/// The context of one `Link` or `Kernels` call in a build script. On drop, it prints
/// `rerun-if-env-changed` for the environment variables that were read.
pub struct Script {
    pub system: System,
    pub out_dir: PathBuf,
}

impl Script {
    /// Starts a call, and declares our `cfg` names to Cargo. Fails outside a build script.
    pub fn start() -> Result<Self> {
        println!("cargo::rustc-check-cfg=cfg(cuda_major, values(any()))");
        println!("cargo::rustc-check-cfg=cfg(cuda_at_least, values(any()))");
        println!("cargo::rustc-check-cfg=cfg(cuda_skipped)");
        let system = System::of_process(Platform::current().unwrap_or(FALLBACK_HOST));
        // Start logging before variable reads are recorded, so that turning the log on does not
        // rerun the script.
        logging::start(&system)?;
        let system = system.recording_reads();
        let out_dir = system.var("OUT_DIR").map(PathBuf::from);
        let out_dir = out_dir.ok_or_else(|| {
            Error::invalid("OUT_DIR is not set: this must be called from a build script")
        })?;
        Ok(Self { system, out_dir })
    }

    /// Returns whether `DOCS_RS` or `CUDASCOUT_SKIP` asks to build without CUDA. If so, it also
    /// sets the crate's `cuda_skipped` cfg.
    pub fn skips_cuda(&self) -> bool {
        let skips_cuda = self.system.var("DOCS_RS").is_some() | self.system.is_on(vars::SKIP);
        if skips_cuda {
            println!("cargo::rustc-cfg=cuda_skipped");
            println!("cargo::rustc-env=CUDASCOUT_CUDA_VERSION=unknown");
        }
        skips_cuda
    }

    /// Returns the environment in which to search for a toolkit. It has Cargo's target platform,
    /// and its library search path omits the folders in `target`, where earlier builds left
    /// symlinks to CUDA's libraries.
    pub fn search_system(&self) -> Result<System> {
        // Reject an unsupported host now. `start` allowed it, in case the build skips CUDA.
        Platform::current()?;
        let triple =
            self.system.text_var("TARGET").ok_or_else(|| Error::invalid("TARGET is not set"))?;
        let name = self.library_path_variable();
        let script = std::env::current_exe().unwrap_or_default();
        let profiles = [&self.out_dir, &script].map(|path| profile_folder(path));
        let mut search_path = self.system.search_path(name);
        search_path
            .retain(|folder| !profiles.iter().flatten().any(|profile| folder.starts_with(profile)));
        Ok(self
            .system
            .clone()
            .with_target(triple.parse()?)
            .with_var(name, self.system.join_paths(search_path)))
    }

    /// Returns whether `build.build-dir` puts `OUT_DIR` outside `target`. Cargo runs a script with
    /// the profile's folder in `target` on the library search path, so this checks whether the
    /// script's own profile folder is missing from that path.
    pub fn has_separate_build_dir(&self) -> bool {
        let script = std::env::current_exe().unwrap_or_default();
        let path = self.system.search_path(self.library_path_variable());
        profile_folder(&script).is_some_and(|profile| {
            !path.iter().any(|folder| files::real_or_same(folder) == profile)
        })
    }

    fn library_path_variable(&self) -> &'static str {
        if self.system.host().os() == Os::Windows { "PATH" } else { "LD_LIBRARY_PATH" }
    }

    /// Selects a toolkit that meets the version `requirements`, and has the components in `needs`.
    /// The toolkit that a crate without requirements would get is preferred, so that all the crates
    /// of one binary use the same CUDA major version.
    pub fn select(&self, requirements: &[String], needs: &[catalog::Entry]) -> Result<Toolkit> {
        let request = Request::new().system(self.search_system()?).for_compiling();
        let mut required = Requirement::default();
        for requirement in requirements {
            required.intersect(&requirement.parse()?);
        }
        let default = request.find();
        let is_suitable = |toolkit: &&Toolkit| {
            required.allows(toolkit.cuda()) == Some(true)
                && needs.iter().all(|need| toolkit.pick(*need).is_some())
        };
        let toolkit = match default.as_ref().ok().filter(is_suitable) {
            Some(toolkit) => toolkit.clone(),
            None => {
                let request = needs.iter().fold(request, |request, need| request.need(need.name));
                let request = requirements
                    .iter()
                    .try_fold(request, |request, requirement| request.cuda(requirement))?;
                request.find().map_err(|error| self.with_project_help(error))?
            }
        };
        if let Some(default) = default.ok().filter(|default| default.anchor() != toolkit.anchor()) {
            warn(format_args!(
                "this crate's requirements select {}, while crates without them get {}; \
                 set CUDASCOUT_CUDA or CUDASCOUT_TOOLKIT so that all crates use the same toolkit",
                describe(&toolkit),
                describe(&default),
            ));
        }
        for step in toolkit.trail().warnings() {
            let prefix =
                step.path().map(|path| format!("{}: ", path.display())).unwrap_or_default();
            warn(prefix + step.reason());
        }
        Ok(toolkit)
    }

    /// Adds help to `error` if there is a `cudascout.toml` that the search ignored. The search uses
    /// a project file only if `CUDASCOUT_PROJECT` names it, which a plain `cargo build` does not
    /// set.
    fn with_project_help(&self, error: Error) -> Error {
        let package = self.system.path_var("CARGO_MANIFEST_DIR").unwrap_or_default();
        let mut files = package
            .ancestors()
            .chain(self.out_dir.ancestors())
            .map(|folder| folder.join(Project::FILE));
        match files.find(|file| file.is_absolute() && file.exists()) {
            Some(file) if !self.system.has_var(vars::PROJECT) => error.with_help(format!(
                "{} pins a toolkit; build with `cudascout run -- cargo build`, \
                 or set {} in .cargo/config.toml",
                file.display(),
                vars::PROJECT
            )),
            _ => error,
        }
    }

    /// Prints the cfgs and metadata that tell the crate and its dependents which CUDA version is
    /// used. It also makes the script rerun when the toolkit changes.
    pub fn emit_version_and_metadata(&self, home: &Home) -> Result<()> {
        let release = home.release();
        let version = release.map_or("unknown".to_owned(), |release| release.to_string());
        println!("cargo::rustc-env=CUDASCOUT_CUDA_VERSION={version}");
        if let Some(release) = release {
            println!("cargo::rustc-cfg=cuda_major=\"{}\"", release.major());
            // Any earlier version must satisfy `cuda_at_least`, so each earlier major version gets
            // the minors 0 to 19, which is more than any has had.
            for major in 11..=release.major() {
                let last = if major < release.major() { 19 } else { release.minor().unwrap_or(0) };
                println!("cargo::rustc-cfg=cuda_at_least=\"{major}\"");
                (0..=last).for_each(|minor| {
                    println!("cargo::rustc-cfg=cuda_at_least=\"{major}.{minor}\"")
                });
            }
        }
        if self.system.var("CARGO_MANIFEST_LINKS").is_some() {
            println!("cargo::metadata=cuda_version={version}");
            println!("cargo::metadata=cuda_root={}", directive_path(home.path())?);
            println!(
                "cargo::metadata=cuda_include={}",
                directive_path(Path::new(&self.system.join_paths(home.include_folders())))?
            );
            println!("cargo::metadata=cuda_lib={}", directive_path(&home.link_folder())?);
        }
        // Cargo compares modification times, and an upgraded file may keep the old time that it has
        // in its package. So we watch the package managers' records instead, and one header that
        // disappears if the home (the assembled toolkit folder) is removed.
        let parts = catalog::Group::Compiler.complete_sets().concat().into_iter();
        let project = home.toolkit().project().into_iter();
        let project =
            project.flat_map(|project| [project.folder.join(Project::FILE), project.lock_file()]);
        let records = parts.filter_map(|part| Some(home.toolkit().pick(part)?.package()?.marker()));
        let databases = ["/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite"].map(PathBuf::from);
        let markers = records
            .chain(project)
            .chain(databases)
            .chain([home.path().join("include/cuda_runtime.h")]);
        self.watch_files(&distinct(markers.filter(|marker| marker.exists())))
    }

    /// Makes Cargo rerun the script when any of `files` changes. Files in `OUT_DIR` are skipped:
    /// the script writes them after it starts, so they would make it rerun on every build.
    pub fn watch_files(&self, files: &[PathBuf]) -> Result<()> {
        // A header that was copied into a home is refreshed only when this script runs, so watch
        // its original too.
        let originals = cudascout_home::original_headers(files);
        for file in files.iter().chain(&originals).filter(|file| !file.starts_with(&self.out_dir)) {
            println!("cargo::rerun-if-changed={}", directive_path(file)?);
        }
        Ok(())
    }

    /// Makes Cargo rerun the script when anything below `folders` changes. A folder that contains
    /// `OUT_DIR` would change on every build, so its other subfolders are watched instead.
    pub fn watch_folders(&self, folders: &[PathBuf]) -> Result<()> {
        for folder in folders {
            if !folder.exists() && !folder.starts_with(&self.out_dir) {
                warn(format_args!(
                    "{} does not exist, so Cargo reruns this build script on every build until \
                     it does",
                    folder.display()
                ));
            }
            if self.out_dir.starts_with(folder) {
                let entries =
                    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
                let is_source = |path: &PathBuf| {
                    path.is_dir() && !self.out_dir.starts_with(path) && !path.ends_with(".git")
                };
                self.watch_files(&entries.filter(is_source).collect::<Vec<_>>())?;
            } else {
                self.watch_files(std::slice::from_ref(folder))?;
            }
        }
        Ok(())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let is_watched = |name: &String| match name.as_str() {
            "TARGET_CXX" => true,
            // People change `CUDA_VISIBLE_DEVICES` from run to run, and it affects the compiled
            // code only if the machine has GPUs of different architectures.
            VISIBLE_DEVICES => {
                distinct(kernel::gpus(&self.system).iter().map(|gpu| gpu.number)).len() > 1
            }
            _ => !UNWATCHED.iter().any(|prefix| name.starts_with(prefix)),
        };
        for name in self.system.reads().iter().filter(|name| is_watched(name)) {
            println!("cargo::rerun-if-env-changed={name}");
        }
    }
}

/// Returns the profile folder, such as `target/debug`, that contains a build script or its
/// `OUT_DIR`. It works for both Cargo's old and new layouts.
pub fn profile_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(2).take(3).find(|folder| folder.ends_with("build"))?.parent()
}

/// Prints each non-empty line of `text` as a Cargo warning.
pub fn warn(text: impl Display) {
    text.to_string()
        .lines()
        .filter(|line| !line.trim().is_empty())
        .for_each(|line| println!("cargo::warning={line}"));
}

/// Returns `path` as a string for a Cargo directive. Fails unless it is one line of UTF-8.
pub fn directive_path(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|text| !text.contains(['\n', '\r']));
    text.ok_or_else(|| {
        Error::unsupported(format!("cannot pass {path:?} to Cargo: it is not one line of UTF-8"))
    })
}

fn describe(toolkit: &Toolkit) -> String {
    let release = toolkit.cuda().map(|release| format!(" {release}")).unwrap_or_default();
    format!("CUDA{release} in {}", toolkit.anchor().root().display())
}
