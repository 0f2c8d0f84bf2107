//! What Cargo tells a build script, and what the script tells Cargo.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout::{Arch, Error, Os, Platform, Request, Result, System, Toolkit};
use cudascout_base::{Requirement, distinct, files, logging, vars};
use cudascout_catalog as catalog;
use cudascout_engine::Project;
use cudascout_hardware::{VISIBLE_DEVICES, kernel};
use cudascout_home::Home;

const ANY_HOST: Platform = Platform::new(Os::Linux, Arch::X86_64);

/// Cargo sets these itself, and reruns the script when they change. `PWD` would rerun it at
/// every `cd`. The last four change no result, and Cargo would write a password in one to the disk.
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

/// One call from a build script. When it goes, Cargo hears of every variable that was read.
pub struct Script {
    pub system: System,
    pub out_dir: PathBuf,
}

impl Script {
    /// It is an error outside a build script.
    pub fn start() -> Result<Self> {
        println!("cargo::rustc-check-cfg=cfg(cuda_major, values(any()))");
        println!("cargo::rustc-check-cfg=cfg(cuda_at_least, values(any()))");
        println!("cargo::rustc-check-cfg=cfg(cuda_skipped)");
        let system = System::of_process(Platform::current().unwrap_or(ANY_HOST));
        // Before reads are recorded: turning the log on is no reason to run the script again.
        logging::start(&system)?;
        let system = system.recording_reads();
        let out_dir = system.var("OUT_DIR").map(PathBuf::from);
        let out_dir = out_dir.ok_or_else(|| {
            Error::invalid("OUT_DIR is not set: this must be called from a build script")
        })?;
        Ok(Self { system, out_dir })
    }

    /// Whether to go without CUDA. If so, the crate is told through a `cfg`.
    pub fn skips(&self) -> bool {
        let skips = self.system.var("DOCS_RS").is_some() | self.system.is_on(vars::SKIP);
        if skips {
            println!("cargo::rustc-cfg=cuda_skipped");
            println!("cargo::rustc-env=CUDASCOUT_CUDA_VERSION=unknown");
        }
        skips
    }

    /// The machine, with Cargo's target, and without the links that builds leave in `target`.
    pub fn machine(&self) -> Result<System> {
        // An unsupported host was let through, since it may skip CUDA.
        Platform::current()?;
        let triple =
            self.system.text_var("TARGET").ok_or_else(|| Error::invalid("TARGET is not set"))?;
        let name = self.loaders_variable();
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

    /// Whether `build.build-dir` puts `OUT_DIR` outside `target`. Cargo starts a script with the
    /// profile's folder in `target` on the loader's path.
    pub fn builds_apart(&self) -> bool {
        let script = std::env::current_exe().unwrap_or_default();
        let path = self.system.search_path(self.loaders_variable());
        profile_folder(&script).is_some_and(|profile| {
            !path.iter().any(|folder| files::real_or_same(folder) == profile)
        })
    }

    fn loaders_variable(&self) -> &'static str {
        if self.system.host().os() == Os::Windows { "PATH" } else { "LD_LIBRARY_PATH" }
    }

    /// Every crate starts from the same request, so that one binary gets one CUDA major.
    pub fn select(&self, requirements: &[String], needs: &[catalog::Entry]) -> Result<Toolkit> {
        let request = Request::new().system(self.machine()?).for_compiling();
        let mut required = Requirement::default();
        for requirement in requirements {
            required.intersect(&requirement.parse()?);
        }
        let common = request.find();
        let serves = |toolkit: &&Toolkit| {
            required.allows(toolkit.cuda()) == Some(true)
                && needs.iter().all(|need| toolkit.pick(*need).is_some())
        };
        let toolkit = match common.as_ref().ok().filter(serves) {
            Some(toolkit) => toolkit.clone(),
            None => {
                let request = needs.iter().fold(request, |request, need| request.need(need.name));
                let request =
                    requirements.iter().try_fold(request, |request, each| request.cuda(each))?;
                request.find().map_err(|error| self.pointing_at_project(error))?
            }
        };
        if let Some(common) = common.ok().filter(|common| common.anchor() != toolkit.anchor()) {
            warn(format_args!(
                "this crate's requirements select {}, while crates without them get {}; \
                 set CUDASCOUT_CUDA or CUDASCOUT_TOOLKIT so that all get the same",
                describe(&toolkit),
                describe(&common),
            ));
        }
        for step in toolkit.trail().warnings() {
            let place = step.path().map(|path| format!("{}: ", path.display())).unwrap_or_default();
            warn(place + step.reason());
        }
        Ok(toolkit)
    }

    /// A search follows only the project that a variable names, which a plain `cargo build` does not set.
    fn pointing_at_project(&self, error: Error) -> Error {
        let package = self.system.path_var("CARGO_MANIFEST_DIR").unwrap_or_default();
        let mut files = package
            .ancestors()
            .chain(self.out_dir.ancestors())
            .map(|folder| folder.join(Project::FILE));
        match files.find(|file| file.is_absolute() && file.exists()) {
            Some(file) if !self.system.has_var(vars::PROJECT) => error.with_help(format!(
                "{} pins a toolkit; build with `cudascout run -- cargo build`, or set {} in .cargo/config.toml",
                file.display(),
                vars::PROJECT
            )),
            _ => error,
        }
    }

    /// Tells the crate, and the crates that depend on it, which release it is built with.
    pub fn announce(&self, home: &Home) -> Result<()> {
        let release = home.release();
        let text = release.map_or("unknown".to_owned(), |release| release.to_string());
        println!("cargo::rustc-env=CUDASCOUT_CUDA_VERSION={text}");
        if let Some(release) = release {
            println!("cargo::rustc-cfg=cuda_major=\"{}\"", release.major());
            // A crate may ask for any earlier release, so each major gets more minors than it had.
            for major in 11..=release.major() {
                let last = if major < release.major() { 19 } else { release.minor().unwrap_or(0) };
                println!("cargo::rustc-cfg=cuda_at_least=\"{major}\"");
                (0..=last).for_each(|minor| {
                    println!("cargo::rustc-cfg=cuda_at_least=\"{major}.{minor}\"")
                });
            }
        }
        if self.system.var("CARGO_MANIFEST_LINKS").is_some() {
            println!("cargo::metadata=cuda_version={text}");
            println!("cargo::metadata=cuda_root={}", line(home.path())?);
            println!(
                "cargo::metadata=cuda_include={}",
                line(Path::new(&self.system.join_paths(home.include_folders())))?
            );
            println!("cargo::metadata=cuda_lib={}", line(&home.link_folder())?);
        }
        // Cargo goes by time, and an upgraded file may keep that of its package. So the packages'
        // records are watched, and a header that goes when the home does.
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

    /// What the script itself wrote is newer than its start, and would rerun it for ever.
    pub fn watch_files(&self, files: &[PathBuf]) -> Result<()> {
        // A home's copy of a header follows the original only when this script runs.
        let originals = cudascout_home::original_headers(files);
        for file in files.iter().chain(&originals).filter(|file| !file.starts_with(&self.out_dir)) {
            println!("cargo::rerun-if-changed={}", line(file)?);
        }
        Ok(())
    }

    /// Cargo watches all that is below a folder, so one that holds `target` is taken apart.
    pub fn watch_folders(&self, folders: &[PathBuf]) -> Result<()> {
        for folder in folders {
            if !folder.exists() && !folder.starts_with(&self.out_dir) {
                warn(format_args!(
                    "{} does not exist, so this script reruns until it does",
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
            // People change this from run to run, and it changes the code only among unlike GPUs.
            VISIBLE_DEVICES => {
                distinct(kernel::gpus(&self.system).iter().map(|gpu| gpu.number)).len() > 1
            }
            _ => !UNWATCHED.iter().any(|start| name.starts_with(start)),
        };
        for name in self.system.reads().iter().filter(|name| is_watched(name)) {
            println!("cargo::rerun-if-env-changed={name}");
        }
    }
}

/// The `target/debug` that a script or its `OUT_DIR` is below, in Cargo's old layout or its new.
pub fn profile_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(2).take(3).find(|at| at.ends_with("build"))?.parent()
}

pub fn warn(text: impl Display) {
    text.to_string()
        .lines()
        .filter(|line| !line.trim().is_empty())
        .for_each(|line| println!("cargo::warning={line}"));
}

/// A path as it must be in a directive: text, and one line.
pub fn line(path: &Path) -> Result<&str> {
    let text = path.to_str().filter(|text| !text.contains(['\n', '\r']));
    text.ok_or_else(|| {
        Error::unsupported(format!("Cargo cannot be told of {path:?}: it is not one line of UTF-8"))
    })
}

fn describe(toolkit: &Toolkit) -> String {
    let release = toolkit.cuda().map(|release| format!(" {release}")).unwrap_or_default();
    format!("CUDA{release} in {}", toolkit.anchor().root().display())
}
