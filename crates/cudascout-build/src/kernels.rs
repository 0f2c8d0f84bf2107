use std::path::{Path, PathBuf};

use cudascout::{Error, Kind, Os, Result, Toolkit};
use cudascout_base::files::absolute;
use cudascout_base::{distinct, vars};
use cudascout_catalog as catalog;
use cudascout_compile::{Compilation, Emit, Event, Output, Session};
use cudascout_home::Home;

use crate::script::{self, Script, line};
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
    exporters: Vec<String>,
    cudart: Cudart,
    module: Option<String>,
}

/// How a library of kernels is linked to the CUDA runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cudart {
    /// As a shared library.
    #[default]
    Shared,
    /// Statically, so that the program needs nothing but the driver.
    Static,
    /// Not at all: another crate links it.
    None,
}

/// What was compiled. It is empty if CUDA was skipped.
#[derive(Clone, Debug, Default)]
pub struct Compiled {
    home: Option<Home>,
    outputs: Vec<Output>,
}

impl Compiled {
    /// The files that were made, in the order of their sources.
    pub fn paths(&self) -> Vec<&Path> {
        let mut paths: Vec<_> = self.outputs.iter().map(|output| &*output.path).collect();
        paths.dedup();
        paths
    }

    /// The toolkit, unless CUDA was skipped.
    pub fn toolkit(&self) -> Option<&Toolkit> {
        self.home.as_ref().map(Home::toolkit)
    }
}

impl Kernels {
    /// Compiles nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires a release: `12`, `>=12.4` or `>=12.4,<13`. Several calls all apply.
    pub fn cuda(mut self, requirement: &str) -> Self {
        self.requirements.push(requirement.to_owned());
        self
    }

    /// Adds a source.
    pub fn file(self, path: impl AsRef<Path>) -> Self {
        self.files([path])
    }

    /// Adds sources.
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

    /// Leaves out the sources whose paths end like a glob, such as `moe_*.cu`.
    pub fn exclude(mut self, pattern: &str) -> Self {
        self.compilation.sources.excluded.push(pattern.to_owned());
        self
    }

    /// Adds a folder to include from.
    pub fn include(self, folder: impl AsRef<Path>) -> Self {
        self.with_common(|common| common.include(folder))
    }

    /// Adds the folders that a dependency exports as `include` metadata. `links` is that
    /// package's `links` key.
    pub fn include_from(mut self, links: &str) -> Self {
        self.exporters.push(links.to_owned());
        self
    }

    /// Defines a macro, with a value or `None`. The value is taken as it is: it needs no quoting.
    pub fn define<'a>(self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.with_common(|common| common.define(name, value))
    }

    /// Sets the C++ standard, such as `c++20`.
    pub fn std(self, standard: &str) -> Self {
        self.with_common(|common| common.std(standard))
    }

    /// Passes one argument to nvcc as it is, such as `-lineinfo` or `--use_fast_math`.
    pub fn flag(self, flag: impl Into<String>) -> Self {
        self.with_common(|common| common.flag(flag))
    }

    /// Sets the architectures for when the user's variables name none: `80`, `8.6+PTX`, `sm_90a`.
    pub fn default_arch(mut self, list: &str) -> Self {
        self.compilation.default_arch = Some(list.to_owned());
        self
    }

    /// Gives the sources whose paths end like a glob more options.
    pub fn configure(
        mut self,
        pattern: &str,
        options: impl FnOnce(FileOptions) -> FileOptions,
    ) -> Self {
        self.compilation.overrides.push((pattern.to_owned(), options(FileOptions::default())));
        self
    }

    /// Lets device code call functions of other files.
    pub fn device_link(mut self) -> Self {
        self.compilation.device_link = true;
        self
    }

    /// Links device code, and optimises it across files as it does.
    pub fn lto(mut self) -> Self {
        self.compilation.lto = true;
        self.device_link()
    }

    /// Sets how [`Self::library`] links the runtime.
    pub fn cudart(self, cudart: Cudart) -> Self {
        Self { cudart, ..self }
    }

    /// Names the generated module `NAME.rs`, in place of `ptx.rs`, `cubin.rs` or `fatbin.rs`.
    pub fn module(self, name: &str) -> Self {
        Self { module: Some(name.to_owned()), ..self }
    }

    /// The compute capabilities that will be compiled for, oldest first: `86` for sm_86. It leaves
    /// out those of [`Self::configure`], and is empty if CUDA is skipped.
    pub fn architectures(&self) -> Result<Vec<u32>> {
        let script = Script::start()?;
        if script.skips() {
            return Ok(Vec::new());
        }
        self.compilation.architectures(Home::or_below(&self.select(&script)?, &script.out_dir)?)
    }

    /// Builds a static library, and links it and the runtime to the crate.
    pub fn library(&self, name: &str) -> Result<Compiled> {
        let script = Script::start()?;
        let compiled = self.build(&script, &Emit::Library(name.to_owned()), &script.out_dir)?;
        let Some(home) = &compiled.home else { return Ok(compiled) };
        println!("cargo::rustc-link-search=native={}", line(&script.out_dir)?);
        println!("cargo::rustc-link-lib=static={name}");
        let (shared, fixed) = (self.cudart == Cudart::Shared, self.cudart == Cudart::Static);
        let archives =
            [self.compilation.device_link.then_some("cudadevrt"), fixed.then_some("cudart")];
        let link = Link::new()
            .libs(shared.then_some("cudart"))
            .static_libs(archives.into_iter().flatten());
        link.emit_with(&script, home)?;
        if home.toolkit().system().target().os() == Os::Linux {
            println!("cargo::rustc-link-lib=dylib=stdc++");
        }
        Ok(compiled)
    }

    /// Builds an object for each source, and one more if device code is linked. It links nothing.
    pub fn objects(&self) -> Result<Compiled> {
        let script = Script::start()?;
        let folder = script.out_dir.join(self.module.as_deref().unwrap_or("objects"));
        self.build(&script, &Emit::Objects, &folder)
    }

    /// Builds PTX for the oldest architecture, and `ptx.rs` with a `&str` for each source, named
    /// like `VECTOR_ADD` for `vector_add.cu`.
    pub fn ptx(&self) -> Result<Compiled> {
        self.embed(&Emit::Ptx, "ptx")
    }

    /// Builds cubins, and `cubin.rs` with a `&[(&str, &[u8])]` for each source: a cubin for each
    /// GPU, such as `"sm_80"`.
    pub fn cubin(&self) -> Result<Compiled> {
        self.embed(&Emit::Cubin, "cubin")
    }

    /// Builds fat binaries, and `fatbin.rs` with a `&[u8]` for each source.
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
        // A folder for each module, so that two calls can compile the same file differently.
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
        if script.skips() {
            return script.watch_folders(&watched).map(|()| Compiled::default());
        }
        let toolkit = self.select(script)?;
        let explains = script.system.is_on(vars::EXPLAIN);
        let report = |event: Event<'_>| match event {
            Event::Note(text) | Event::Warning(text) | Event::Finished(_, text) => {
                script::warn(text)
            }
            Event::Stale(source, reason) if explains => script::warn(reason.explain(source)),
            _ => {}
        };
        let session = Session::new(&toolkit, folder, None, &report)?;
        let kernels = self.exporters.iter().try_fold(self.clone(), |kernels, links| {
            Ok::<_, Error>(exported_includes(script, links)?.iter().fold(kernels, Self::include))
        })?;
        let (outputs, mut dependencies) = session.compile(&kernels.compilation, emit)?;

        watched.append(&mut dependencies.folders);
        script.watch_folders(&distinct(watched))?;
        script.watch_files(&distinct(dependencies.files))?;
        script.announce(&session.home)?;
        Ok(Compiled { home: Some(session.home), outputs })
    }
}

fn exported_includes(script: &Script, links: &str) -> Result<Vec<PathBuf>> {
    let name = format!("DEP_{}_INCLUDE", links.to_uppercase().replace('-', "_"));
    let list = script.system.var(&name).ok_or_else(|| {
        Error::not_found(format!("no dependency exports an include folder as `{links}`: {name} is not set"))
            .with_help(format!("a direct dependency needs `links = \"{links}\"`, and must print `cargo::metadata=include=DIR`"))
    })?;
    Ok(script.system.split_paths(list).map(PathBuf::from).collect())
}
