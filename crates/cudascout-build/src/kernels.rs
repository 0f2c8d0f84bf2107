use std::path::{Path, PathBuf};

use cudascout::{Error, Kind, Os, Result, Toolkit};
use cudascout_base::files::absolute;
use cudascout_base::{distinct, vars};
use cudascout_catalog as catalog;
use cudascout_compile::{Compilation, Emit, Event, Output, Session};
use cudascout_home::Home;

use crate::script::{self, Script, directive_path};
use crate::{FileOptions, Link, embed};

/// Compiles CUDA sources, from a build script.
///
/// The defaults are `-O3`, C++17, position-independent code and the shared runtime, and are the
/// same in every Cargo profile. Relative paths start at the package's root.
///
/// ```no_run
/// cudascout_build::Kernels::new()
///     .dir("kernels")
///     .define("TILE", "32")
///     .configure("hopper_*.cu", |file| file.arch("sm_90a"))
///     .ptx()?;
/// // In the crate: mod ptx { include!(concat!(env!("OUT_DIR"), "/ptx.rs")); }
/// # Ok::<(), cudascout_build::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Kernels {
    compilation: Compilation,
    requirements: Vec<String>,
    include_dependencies: Vec<String>,
    cudart: Cudart,
    module: Option<String>,
}

/// How a library of kernels is linked to the CUDA runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cudart {
    /// Link the runtime as a shared library.
    #[default]
    Shared,
    /// Link the runtime statically, so that the program needs nothing but the driver.
    Static,
    /// Do not link the runtime, because another crate does.
    None,
}

/// The result of a [`Kernels`] build. It is empty if CUDA was skipped, as on docs.rs.
#[derive(Clone, Debug, Default)]
pub struct Compiled {
    home: Option<Home>,
    outputs: Vec<Output>,
}

impl Compiled {
    /// Returns the output files, in the order of their sources.
    pub fn paths(&self) -> Vec<&Path> {
        let mut paths: Vec<_> = self.outputs.iter().map(|output| &*output.path).collect();
        paths.dedup();
        paths
    }

    /// Returns the toolkit that compiled the kernels, or `None` if CUDA was skipped.
    pub fn toolkit(&self) -> Option<&Toolkit> {
        self.home.as_ref().map(Home::toolkit)
    }
}

impl Kernels {
    /// Creates a builder with the default options and no sources.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires a CUDA version, such as `12`, `>=12.4` or `>=12.4,<13`. If this is called several
    /// times, every requirement must be met.
    pub fn cuda(mut self, requirement: &str) -> Self {
        self.requirements.push(requirement.to_owned());
        self
    }

    /// Adds a source file.
    pub fn file(self, path: impl AsRef<Path>) -> Self {
        self.files([path])
    }

    /// Adds several source files.
    pub fn files(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.compilation
            .sources
            .files
            .extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Adds every `.cu` file below a folder. A new file there reruns the build script.
    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.compilation.sources.folders.push(folder.as_ref().to_owned());
        self
    }

    /// Excludes the sources that match a glob, such as `moe_*.cu`. The glob is matched against the
    /// end of each path.
    pub fn exclude(mut self, pattern: &str) -> Self {
        self.compilation.sources.excluded.push(pattern.to_owned());
        self
    }

    /// Adds a folder to the include path.
    pub fn include(self, folder: impl AsRef<Path>) -> Self {
        self.with_common(|common| common.include(folder))
    }

    /// Adds the include folders that a dependency exports with `cargo::metadata=include=DIR`.
    /// `links` is the `links` key in that package's manifest.
    pub fn include_from(mut self, links: &str) -> Self {
        self.include_dependencies.push(links.to_owned());
        self
    }

    /// Defines a macro, with a value or `None`. The value is used literally, and needs no quoting.
    pub fn define<'a>(self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.with_common(|common| common.define(name, value))
    }

    /// Sets the C++ standard, such as `c++20`.
    pub fn std(self, standard: &str) -> Self {
        self.with_common(|common| common.std(standard))
    }

    /// Passes one argument to nvcc unchanged, such as `-lineinfo` or `--use_fast_math`.
    pub fn flag(self, flag: impl Into<String>) -> Self {
        self.with_common(|common| common.flag(flag))
    }

    /// Sets the GPU architectures, such as `80`, `8.6+PTX` or `sm_90a`, to use if neither an
    /// environment variable such as `CUDASCOUT_ARCH` nor the project file names any.
    pub fn default_arch(mut self, list: &str) -> Self {
        self.compilation.default_arch = Some(list.to_owned());
        self
    }

    /// Sets extra options for the sources that match a glob, such as `hopper_*.cu`. The glob is
    /// matched against the end of each path.
    pub fn configure(
        mut self,
        pattern: &str,
        options: impl FnOnce(FileOptions) -> FileOptions,
    ) -> Self {
        self.compilation.overrides.push((pattern.to_owned(), options(FileOptions::default())));
        self
    }

    /// Enables device linking, so that device code can call device functions in other files.
    pub fn device_link(mut self) -> Self {
        self.compilation.device_link = true;
        self
    }

    /// Enables device linking with link-time optimisation across files.
    pub fn lto(mut self) -> Self {
        self.compilation.lto = true;
        self.device_link()
    }

    /// Sets how [`Self::library`] links the CUDA runtime.
    pub fn cudart(self, cudart: Cudart) -> Self {
        Self { cudart, ..self }
    }

    /// Names the generated module `NAME.rs`, in place of `ptx.rs`, `cubin.rs` or `fatbin.rs`.
    pub fn module(self, name: &str) -> Self {
        Self { module: Some(name.to_owned()), ..self }
    }

    /// Returns the compute capabilities that will be compiled for, oldest first: `86` for sm_86. It
    /// leaves out those set only through [`Self::configure`], and is empty if CUDA is skipped.
    pub fn architectures(&self) -> Result<Vec<u32>> {
        let script = Script::start()?;
        if script.skips_cuda() {
            return Ok(Vec::new());
        }
        self.compilation
            .architectures(Home::with_fallback(&self.select(&script)?, &script.out_dir)?)
    }

    /// Builds a static library, and links it and the CUDA runtime to the crate.
    pub fn library(&self, name: &str) -> Result<Compiled> {
        let script = Script::start()?;
        let compiled = self.build(&script, &Emit::Library(name.to_owned()), &script.out_dir)?;
        let Some(home) = &compiled.home else { return Ok(compiled) };
        println!("cargo::rustc-link-search=native={}", directive_path(&script.out_dir)?);
        println!("cargo::rustc-link-lib=static={name}");
        let (is_shared, is_static) = (self.cudart == Cudart::Shared, self.cudart == Cudart::Static);
        let archives =
            [self.compilation.device_link.then_some("cudadevrt"), is_static.then_some("cudart")];
        let link = Link::new()
            .libs(is_shared.then_some("cudart"))
            .static_libs(archives.into_iter().flatten());
        link.emit_with(&script, home)?;
        if home.toolkit().system().target().os() == Os::Linux {
            println!("cargo::rustc-link-lib=dylib=stdc++");
        }
        Ok(compiled)
    }

    /// Builds an object file for each source, and one more if device linking is on. Nothing is
    /// linked to the crate.
    pub fn objects(&self) -> Result<Compiled> {
        let script = Script::start()?;
        let folder = script.out_dir.join(self.module.as_deref().unwrap_or("objects"));
        self.build(&script, &Emit::Objects, &folder)
    }

    /// Builds PTX for the oldest architecture, and generates `ptx.rs` in `OUT_DIR` with a `&str`
    /// for each source, such as `VECTOR_ADD` for `vector_add.cu`.
    pub fn ptx(&self) -> Result<Compiled> {
        self.embed(&Emit::Ptx, "ptx")
    }

    /// Builds cubins, and generates `cubin.rs` in `OUT_DIR` with a `&[(&str, &[u8])]` for each
    /// source. Each pair is an architecture, such as `"sm_80"`, and its cubin.
    pub fn cubin(&self) -> Result<Compiled> {
        self.embed(&Emit::Cubin, "cubin")
    }

    /// Builds fat binaries, and generates `fatbin.rs` in `OUT_DIR` with a `&[u8]` for each source.
    pub fn fatbin(&self) -> Result<Compiled> {
        self.embed(&Emit::Fatbin, "fatbin")
    }

    fn with_common(mut self, change: impl FnOnce(FileOptions) -> FileOptions) -> Self {
        self.compilation.common = change(self.compilation.common);
        self
    }

    fn select(&self, script: &Script) -> Result<Toolkit> {
        script.select(&self.requirements, &[catalog::entry(Kind::Tool, "nvcc")])
    }

    fn embed(&self, emit: &Emit, default_module: &str) -> Result<Compiled> {
        let script = Script::start()?;
        // Each module gets its own folder, so that two calls can compile the same file differently.
        let module = self.module.as_deref().unwrap_or(default_module);
        let compiled = self.build(&script, emit, &script.out_dir.join(module))?;
        embed::write(
            &script.out_dir,
            module,
            emit,
            &self.compilation.sources.list()?,
            &compiled.outputs,
        )?;
        Ok(compiled)
    }

    fn build(&self, script: &Script, emit: &Emit, folder: &Path) -> Result<Compiled> {
        self.compilation.check()?;
        let mut watched: Vec<_> =
            self.compilation.sources.folders.iter().map(|folder| absolute(folder)).collect();
        if script.skips_cuda() {
            return script.watch_folders(&watched).map(|()| Compiled::default());
        }
        let toolkit = self.select(script)?;
        let explains = script.system.is_on(vars::EXPLAIN);
        let report = |event: Event<'_>| match event {
            Event::Note(text) | Event::Warning(text) | Event::Finished(_, text) => {
                script::warn(text)
            }
            Event::Compiling(source, reason) if explains => script::warn(reason.explain(source)),
            _ => {}
        };
        let session = Session::new(&toolkit, folder, None, &report)?;
        let mut kernels = self.clone();
        for links in &self.include_dependencies {
            kernels = exported_includes(script, links)?.iter().fold(kernels, Self::include);
        }
        let (outputs, mut dependencies) = session.compile(&kernels.compilation, emit)?;

        watched.append(&mut dependencies.folders);
        script.watch_folders(&distinct(watched))?;
        script.watch_files(&distinct(dependencies.files))?;
        script.emit_version_and_metadata(&session.home)?;
        Ok(Compiled { home: Some(session.home), outputs })
    }
}

/// Returns the include folders that the dependency with this `links` key exports.
fn exported_includes(script: &Script, links: &str) -> Result<Vec<PathBuf>> {
    let name = format!("DEP_{}_INCLUDE", links.to_uppercase().replace('-', "_"));
    let list = script.system.var(&name).ok_or_else(|| {
        Error::not_found(format!(
            "no dependency exports an include folder as `{links}`: {name} is not set"
        ))
        .with_help(format!(
            "a direct dependency needs `links = \"{links}\"`, and must print \
             `cargo::metadata=include=DIR`"
        ))
    })?;
    Ok(script.system.split_paths(list).map(PathBuf::from).collect())
}
