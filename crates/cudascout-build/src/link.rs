use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cudascout::{Kind, Os, Result, Source, Toolkit, Version};
use cudascout_base::{Via, distinct, files, vars};
use cudascout_binary::{Candidate, loader_name};
use cudascout_catalog::{self as catalog, Entry, Tie};
use cudascout_engine::prelude::*;
use cudascout_home::{Home, import_library};
use cudascout_store::disk;

use crate::script::{self, Script, line};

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

        let linker = Linker { script, home, asked, closure, late };
        match toolkit.system().target().os() {
            Os::Windows => linker.emit_for_windows(&drivers),
            _ => linker.emit_for_linux(&drivers, &self.rpaths),
        }
    }
}

struct Linker<'a> {
    script: &'a Script,
    home: &'a Home,
    asked: Vec<Entry>,
    /// What was asked for, and what that needs.
    closure: Vec<(Entry, PathBuf)>,
    /// What those open on first use, which is not linked.
    late: Vec<PathBuf>,
}

impl Linker<'_> {
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &(Entry, PathBuf)> {
        self.closure.iter().filter(move |(entry, _)| entry.kind == kind)
    }

    fn emit_for_linux(&self, drivers: &[Entry], rpaths: &[Rpath]) -> Result<()> {
        let system = self.home.toolkit().system();
        let listed = system.search_path(vars::CUDA_LIBRARY_PATH).into_iter().flat_map(|root| {
            let targets = system
                .target()
                .folder_names()
                .iter()
                .map(|name| root.join("targets").join(name).join("lib"));
            [root.join("lib64")]
                .into_iter()
                .chain(targets)
                .filter(|folder| folder.is_dir())
                .collect::<Vec<_>>()
        });
        let folders: Vec<_> = [self.home.link_folder()].into_iter().chain(listed).collect();
        search(&self.stage_for_cargo_run()?)?;
        folders.iter().try_for_each(|folder| search(folder))?;
        if !drivers.is_empty() {
            search(&self.stubs()?)?;
        }
        folders[1..]
            .iter()
            .map(|folder| folder.join("stubs"))
            .filter(|stubs| stubs.is_dir())
            .try_for_each(|stubs| search(&stubs))?;

        for (entry, path) in self.of_kind(Kind::Static) {
            link_exactly(*entry, "static:-bundle,+verbatim", files::name_of(path));
        }
        for (entry, path) in self.of_kind(Kind::Lib).filter(|(entry, _)| self.asked.contains(entry))
        {
            link_exactly(*entry, "dylib:+verbatim", &loader_name(path));
        }
        for driver in drivers {
            println!("cargo::rustc-link-lib=dylib={}", driver.link_name(Os::Linux));
        }
        if self.of_kind(Kind::Static).next().is_some() {
            ["stdc++", "dl", "rt", "pthread", "m"]
                .iter()
                .for_each(|name| println!("cargo::rustc-link-lib=dylib={name}"));
        }
        rpaths.iter().try_for_each(|rpath| self.emit_rpath(rpath))
    }

    fn emit_rpath(&self, rpath: &Rpath) -> Result<()> {
        let libraries = || self.of_kind(Kind::Lib);
        let is_from_nix = |entry| {
            self.home.toolkit().pick(entry).is_some_and(|found| found.source() == Source::Nix)
        };
        let folders = match rpath {
            // A Nix build's home goes with its temporary folder, and the store's paths stay.
            Rpath::Toolkit if libraries().any(|(entry, _)| is_from_nix(*entry)) => {
                distinct(libraries().filter_map(|(_, path)| path.parent().map(Path::to_owned)))
            }
            Rpath::Toolkit => vec![self.home.load_folder()],
            Rpath::Origin(relative) => {
                vec![
                    Path::new("$ORIGIN").join(relative.strip_prefix("$ORIGIN").unwrap_or(relative)),
                ]
            }
        };
        let folders = folders.iter().map(|folder| line(folder)).collect::<Result<Vec<_>>>()?;
        if let Some(folder) = folders.iter().find(|folder| folder.contains(':')) {
            let message = format!("an rpath cannot hold {folder}, which has a `:`");
            return Err(cudascout::Error::invalid(message));
        }
        // The old kind of rpath beats `LD_LIBRARY_PATH`, but only for what the program itself
        // needs. So it is made to need the libraries' dependencies too.
        let indirect = self.of_kind(Kind::Lib).filter(|(entry, _)| !self.asked.contains(entry));
        let indirect = indirect.map(|(_, path)| {
            format!("-Wl,--push-state,--no-as-needed,-l:{},--pop-state", loader_name(path))
        });
        let words =
            ["-Wl,--disable-new-dtags,-rpath", "-Xlinker", &folders.join(":")].map(str::to_owned);
        words.into_iter().chain(indirect).for_each(|word| println!("cargo::rustc-link-arg={word}"));
        Ok(())
    }

    fn emit_for_windows(&self, drivers: &[Entry]) -> Result<()> {
        let (toolkit, system) = (self.home.toolkit(), self.home.toolkit().system());
        system.search_path(vars::CUDA_LIBRARY_PATH).iter().try_for_each(|folder| search(folder))?;
        let runtime = toolkit.pick(catalog::entry(Kind::Lib, "cudart"));
        let mut files: Vec<_> = runtime
            .and_then(|cudart| import_library(cudart.path(), "cuda.lib", system.target()))
            .into_iter()
            .collect();
        for (entry, path) in &self.closure {
            match entry.kind {
                Kind::Lib => files.extend(import_library(
                    path,
                    &entry.file_names(Os::Windows)[0],
                    system.target(),
                )),
                _ => files.push(path.to_owned()),
            }
        }
        distinct(files.iter().filter_map(|file| file.parent())).into_iter().try_for_each(search)?;
        search(&self.stage_for_cargo_run()?)?;

        let linked = self
            .closure
            .iter()
            .map(|(entry, _)| entry)
            .filter(|entry| entry.kind == Kind::Static || self.asked.contains(entry));
        for entry in linked.chain(drivers) {
            match entry.kind {
                Kind::Static => link_exactly(
                    *entry,
                    "static:-bundle,+verbatim",
                    &entry.file_names(Os::Windows)[0],
                ),
                _ => println!("cargo::rustc-link-lib=dylib={}", entry.name),
            }
        }
        if self.asked.iter().any(|entry| entry.name == "nvrtc_static") {
            println!("cargo::rustc-link-lib=dylib=ws2_32");
        }
        Ok(())
    }

    /// Cargo puts a search path on the loader's path only if it is below `target`. So each shared
    /// library is linked there, with all that it will look for beside itself.
    fn stage_for_cargo_run(&self) -> Result<PathBuf> {
        let staged = self.script.out_dir.join("cuda-libs");
        // With a build folder apart from `target`, only `deps` is on that path.
        let deps = script::profile_folder(&self.script.out_dir)
            .map(|profile| profile.join("deps"))
            .filter(|deps| deps.is_dir());
        disk::create_folder(&staged)?;
        for file in self.of_kind(Kind::Lib).map(|(_, path)| path).chain(&self.late) {
            for folder in [&staged].into_iter().chain(&deps) {
                disk::link(file, &folder.join(loader_name(file)))?;
            }
        }
        Ok(staged)
    }

    /// A stub below `target` would be on the loader's path, where it must not have the soname.
    fn stubs(&self) -> Result<PathBuf> {
        let stubs = self.home.stub_folder()?;
        if !stubs.starts_with(&self.script.out_dir) {
            return Ok(stubs);
        }
        let harmless = self.script.out_dir.join("cuda-stubs");
        disk::create_folder(&harmless)?;
        for name in files::names(&stubs, |name| name.ends_with(".so")).unwrap_or_default() {
            disk::link(&stubs.join(&name), &harmless.join(name))?;
        }
        Ok(harmless)
    }
}

/// Links a file by its exact name. rustc refuses a second line with modifiers for one name, yet a
/// library must come after each that needs it. So it is repeated under its plain name, which the
/// home has.
fn link_exactly(entry: Entry, how: &str, file_name: &str) {
    static LINKED: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
    let mut linked = LINKED.lock().unwrap_or_else(PoisonError::into_inner);
    if linked.contains(&entry) {
        println!("cargo::rustc-link-lib=dylib={}", entry.name);
    } else {
        println!("cargo::rustc-link-lib={how}={file_name}");
        linked.push(entry);
    }
}

fn search(folder: &Path) -> Result<()> {
    line(folder).map(|folder| println!("cargo::rustc-link-search=native={folder}"))
}
