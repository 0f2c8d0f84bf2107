//! Printing the Cargo directives that link CUDA's libraries, and that let a program find them at
//! run time.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cudascout::{Kind, Os, Result, Source};
use cudascout_base::{distinct, files, vars};
use cudascout_binary::loader_name;
use cudascout_catalog::{self as catalog, Entry};
use cudascout_home::{Home, import_library};
use cudascout_store::disk;

use super::Rpath;
use crate::script::{self, Script, directive_path};

/// The folder of the GPU driver on NixOS, which the dynamic loader does not search by default.
const NIXOS_DRIVER: &str = "run/opengl-driver/lib";

/// The CUDA library files that were found for one `Link`, for which Cargo's link directives are
/// printed.
pub struct Linker<'a> {
    pub script: &'a Script,
    pub home: &'a Home,
    /// The libraries that the build script requested, except the driver's.
    pub requested: Vec<Entry>,
    /// The requested libraries and their transitive dependencies, in link order, with their files.
    pub closure: Vec<(Entry, PathBuf)>,
    /// The libraries that those in `closure` load on first use. They are not linked, but must be
    /// found at run time.
    pub loaded_on_first_use: Vec<PathBuf>,
}

impl Linker<'_> {
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &(Entry, PathBuf)> {
        self.closure.iter().filter(move |(entry, _)| entry.kind == kind)
    }

    pub fn emit_for_linux(&self, drivers: &[Entry], rpaths: &[Rpath]) -> Result<()> {
        let system = self.home.toolkit().system();
        let from_library_path =
            system.search_path(vars::CUDA_LIBRARY_PATH).into_iter().flat_map(|root| {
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
        let folders: Vec<_> =
            [self.home.link_folder()].into_iter().chain(from_library_path).collect();
        let staged = self.stage_for_cargo_run()?;
        emit_search_path(&staged)?;
        folders.iter().try_for_each(|folder| emit_search_path(folder))?;
        if !drivers.is_empty() {
            emit_search_path(&self.stubs()?)?;
        }
        folders[1..]
            .iter()
            .map(|folder| folder.join("stubs"))
            .filter(|stubs| stubs.is_dir())
            .try_for_each(|stubs| emit_search_path(&stubs))?;

        for (entry, path) in self.of_kind(Kind::Static) {
            link_exactly(*entry, "static:-bundle,+verbatim", files::name_of(path));
        }
        for (entry, path) in
            self.of_kind(Kind::Lib).filter(|(entry, _)| self.requested.contains(entry))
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
        let needs_staged_rpath =
            self.script.has_separate_build_dir() && self.cargo_deps_folder().is_none();
        for folder in driver.into_iter().chain(needs_staged_rpath.then_some(staged)) {
            ["-Wl,-rpath", "-Xlinker", directive_path(&folder)?]
                .iter()
                .for_each(|arg| println!("cargo::rustc-link-arg={arg}"));
        }
        Ok(())
    }

    fn nixos_driver(&self) -> Option<PathBuf> {
        let driver = self.home.toolkit().pick(catalog::entry(Kind::Lib, "cuda"))?;
        driver.path().parent()?.ends_with(NIXOS_DRIVER).then(|| driver.path().to_owned())
    }

    /// Returns the profile's `deps` folder, if it exists. When `build.build-dir` is outside
    /// `target`, that is the only folder there that Cargo puts on the library search path. Cargo's
    /// new layout has no `deps`, so the program then gets an rpath instead.
    fn cargo_deps_folder(&self) -> Option<PathBuf> {
        Some(script::profile_folder(&self.script.out_dir)?.join("deps"))
            .filter(|deps| deps.is_dir())
    }

    fn emit_rpath(&self, rpath: &Rpath) -> Result<()> {
        let libraries = || self.of_kind(Kind::Lib);
        let is_from_nix = |entry| {
            self.home.toolkit().pick(entry).is_some_and(|found| found.source() == Source::Nix)
        };
        let folders = match rpath {
            // In a Nix build, the home is deleted with the temporary build folder. Point at the
            // libraries' own folders in the Nix store, which stay.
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
        let folders =
            folders.iter().map(|folder| directive_path(folder)).collect::<Result<Vec<_>>>()?;
        if let Some(folder) = folders.iter().find(|folder| folder.contains(':')) {
            let message =
                format!("cannot use {folder} as an rpath, because `:` separates folders there");
            return Err(cudascout::Error::invalid(message));
        }
        // `DT_RPATH`, the old kind of rpath, takes precedence over `LD_LIBRARY_PATH`, but only for
        // the libraries that the program itself needs. So the indirect dependencies are linked as
        // direct ones too.
        let indirect = self.of_kind(Kind::Lib).filter(|(entry, _)| !self.requested.contains(entry));
        let indirect = indirect.map(|(_, path)| {
            format!("-Wl,--push-state,--no-as-needed,-l:{},--pop-state", loader_name(path))
        });
        let args =
            ["-Wl,--disable-new-dtags,-rpath", "-Xlinker", &folders.join(":")].map(str::to_owned);
        args.into_iter().chain(indirect).for_each(|arg| println!("cargo::rustc-link-arg={arg}"));
        Ok(())
    }

    pub fn emit_for_windows(&self, drivers: &[Entry]) -> Result<()> {
        let (toolkit, system) = (self.home.toolkit(), self.home.toolkit().system());
        system
            .search_path(vars::CUDA_LIBRARY_PATH)
            .iter()
            .try_for_each(|folder| emit_search_path(folder))?;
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
        distinct(files.iter().filter_map(|file| file.parent()))
            .into_iter()
            .try_for_each(emit_search_path)?;
        emit_search_path(&self.stage_for_cargo_run()?)?;

        let linked = self
            .closure
            .iter()
            .map(|(entry, _)| entry)
            .filter(|entry| entry.kind == Kind::Static || self.requested.contains(entry));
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
        if self.requested.iter().any(|entry| entry.name == "nvrtc_static") {
            println!("cargo::rustc-link-lib=dylib=ws2_32");
        }
        Ok(())
    }

    /// Creates symlinks in `OUT_DIR` to the shared libraries, so that `cargo run` finds them, and
    /// returns their folder. Cargo adds a link search path to the run-time search path only if it
    /// is below `target`. The libraries that each one loads from its own folder are included.
    fn stage_for_cargo_run(&self) -> Result<PathBuf> {
        let staged = self.script.out_dir.join("cuda-libs");
        let (deps, driver) = (self.cargo_deps_folder(), self.nixos_driver());
        disk::create_folder(&staged)?;
        for file in self
            .of_kind(Kind::Lib)
            .map(|(_, path)| path)
            .chain(&self.loaded_on_first_use)
            .chain(&driver)
        {
            for folder in [&staged].into_iter().chain(&deps) {
                disk::link(file, &folder.join(loader_name(file)))?;
            }
        }
        Ok(staged)
    }

    /// Returns the folder of the driver stubs to link against. Cargo puts a folder below `target`
    /// on the run-time search path, where a stub must not be found under its soname,
    /// `libcuda.so.1`. So stubs in `OUT_DIR` are offered through a folder that has only the
    /// unversioned `.so` names.
    fn stubs(&self) -> Result<PathBuf> {
        let stubs = self.home.stub_folder()?;
        if !stubs.starts_with(&self.script.out_dir) {
            return Ok(stubs);
        }
        let link_only = self.script.out_dir.join("cuda-stubs");
        disk::create_folder(&link_only)?;
        for name in files::names(&stubs, |name| name.ends_with(".so")).unwrap_or_default() {
            disk::link(&stubs.join(&name), &link_only.join(name))?;
        }
        Ok(link_only)
    }
}

/// Prints the directive that links a library by its exact file name. `kind` is rustc's link kind
/// with its modifiers.
///
/// A library must be listed after everything that needs it, so it may have to be repeated, but
/// rustc rejects a second directive with modifiers for the same name. A repeat therefore uses the
/// plain name, such as `cudart`, which the home's library folder also has.
fn link_exactly(entry: Entry, kind: &str, file_name: &str) {
    static LINKED: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
    let mut linked = LINKED.lock().unwrap_or_else(PoisonError::into_inner);
    if linked.contains(&entry) {
        println!("cargo::rustc-link-lib=dylib={}", entry.name);
    } else {
        println!("cargo::rustc-link-lib={kind}={file_name}");
        linked.push(entry);
    }
}

/// Prints the directive that adds `folder` to the linker's search path.
fn emit_search_path(folder: &Path) -> Result<()> {
    directive_path(folder).map(|folder| println!("cargo::rustc-link-search=native={folder}"))
}
