//! Telling Cargo how to link a set of libraries, and where a program finds them.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cudascout::{Kind, Os, Result, Source};
use cudascout_base::{distinct, files, vars};
use cudascout_binary::loader_name;
use cudascout_catalog::{self as catalog, Entry};
use cudascout_home::{Home, import_library};
use cudascout_store::disk;

use super::Rpath;
use crate::script::{self, Script, line};

/// NixOS has its driver here, on no path that the loader searches.
const NIXOS_DRIVER: &str = "run/opengl-driver/lib";

pub struct Linker<'a> {
    pub script: &'a Script,
    pub home: &'a Home,
    pub asked: Vec<Entry>,
    /// What was asked for, and what that needs.
    pub closure: Vec<(Entry, PathBuf)>,
    /// What those open on first use, which is not linked.
    pub late: Vec<PathBuf>,
}

impl Linker<'_> {
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &(Entry, PathBuf)> {
        self.closure.iter().filter(move |(entry, _)| entry.kind == kind)
    }

    pub fn emit_for_linux(&self, drivers: &[Entry], rpaths: &[Rpath]) -> Result<()> {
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
        let staged = self.stage_for_cargo_run()?;
        search(&staged)?;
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
        rpaths.iter().try_for_each(|rpath| self.emit_rpath(rpath))?;
        let driver = self.nixos_driver().and_then(|driver| Some(driver.parent()?.to_owned()));
        let is_unreached = self.script.builds_apart() && self.cargos_deps().is_none();
        for folder in driver.into_iter().chain(is_unreached.then_some(staged)) {
            ["-Wl,-rpath", "-Xlinker", line(&folder)?]
                .iter()
                .for_each(|word| println!("cargo::rustc-link-arg={word}"));
        }
        Ok(())
    }

    fn nixos_driver(&self) -> Option<PathBuf> {
        let driver = self.home.toolkit().pick(catalog::entry(Kind::Lib, "cuda"))?;
        driver.path().parent()?.ends_with(NIXOS_DRIVER).then(|| driver.path().to_owned())
    }

    /// With a build folder apart from `target`, only this is on the loader's path. Cargo's new layout
    /// does not have it, and the program gets an rpath.
    fn cargos_deps(&self) -> Option<PathBuf> {
        Some(script::profile_folder(&self.script.out_dir)?.join("deps"))
            .filter(|deps| deps.is_dir())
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

    pub fn emit_for_windows(&self, drivers: &[Entry]) -> Result<()> {
        let (toolkit, system) = (self.home.toolkit(), self.home.toolkit().system());
        system.search_path(vars::CUDA_LIBRARY_PATH).iter().try_for_each(|folder| search(folder))?;
        let runtime = toolkit.pick(catalog::entry(Kind::Lib, "cudart"));
        let mut files: Vec<_> = runtime
            .and_then(|cudart| import_library(cudart.path(), "cuda.lib", system.target()))
            .into_iter()
            .collect();
        let nvml =
            toolkit.pick(catalog::entry(Kind::Header, "nvml")).filter(|_| !drivers.is_empty());
        files.extend(nvml.and_then(|nvml| {
            import_library(&nvml.path().join("nvml.h"), "nvml.lib", system.target())
        }));
        let import = |entry: &Entry| {
            let (_, dll) = self.closure.iter().find(|(known, _)| known == entry)?;
            import_library(dll, &entry.file_names(Os::Windows)[0], system.target())
        };
        for (entry, path) in &self.closure {
            files.extend(if entry.kind == Kind::Lib { import(entry) } else { Some(path.clone()) });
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
                _ => {
                    let file = import(entry).unwrap_or(entry.name.into());
                    println!(
                        "cargo::rustc-link-lib=dylib={}",
                        files::name_of(&file).trim_end_matches(".lib")
                    )
                }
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
        let (deps, driver) = (self.cargos_deps(), self.nixos_driver());
        disk::create_folder(&staged)?;
        for file in self.of_kind(Kind::Lib).map(|(_, path)| path).chain(&self.late).chain(&driver) {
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
