//! Planning the nvcc commands of a compilation, and running them.

mod plan;
mod run;

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_action::{Parallelism, core_count};
use cudascout_base::Context;
use cudascout_base::{Error, Result, distinct, files};
use cudascout_engine::Toolkit;
use cudascout_home::Home;
use cudascout_nvcc::{CompileReason, Compiler};
use cudascout_store::disk::Staging;

use self::plan::Plan;
use self::run::{JobResult, Runner};
use crate::Compilation;
use crate::nvcc::Nvcc;
use crate::targets::HardwareQuery;

/// The kind of output to build from the sources.
#[derive(Clone, Debug, PartialEq)]
pub enum Emit {
    /// PTX for each file, for the oldest of its architectures.
    Ptx,
    /// A cubin for each file and GPU.
    Cubin,
    /// A fat binary for each file.
    Fatbin,
    /// An object for each file.
    Objects,
    /// One static library of this name.
    Library(String),
}

/// An output file of a compilation.
#[derive(Clone, Debug)]
pub struct Output {
    /// The source file. It is empty for the object that device linking produces.
    pub input: PathBuf,
    /// The path of the output. For an object in a static library, this is the library's path.
    pub path: PathBuf,
    /// Whether the output came from the cache.
    pub is_cached: bool,
    /// The source's short name, which is unique within the compilation, such as `add` for `add.cu`.
    pub name: String,
    /// For a cubin, its architecture, such as `sm_80`.
    pub gpu: Option<String>,
}

/// A progress report during a build. Events may come from any thread.
pub enum Event<'a> {
    /// The nvcc commands have been worked out, and there are this many compiles and device links.
    Planned(usize),
    /// A message about a choice that was made for the user, such as a different host compiler.
    Note(&'a str),
    /// A warning that the output will not run well on this machine, or that the remote cache has a
    /// problem.
    Warning(&'a str),
    /// This source file is not served from the cache and must be compiled, for this reason.
    Compiling(&'a Path, &'a CompileReason<'a>),
    /// This source file is done. The string has nvcc's messages, which are replayed for a cached
    /// result.
    Finished(&'a Path, &'a str),
}

/// Compiles CUDA sources with one toolkit, into one output folder.
pub struct Session<'a> {
    /// The toolkit to compile with, laid out as one `CUDA_HOME` folder.
    pub home: Home,
    out_dir: PathBuf,
    cores: usize,
    parallelism: Parallelism,
    ask: HardwareQuery<'a>,
    observer: &'a (dyn Fn(Event<'_>) + Sync),
}

/// The paths that a build depends on. A path may appear more than once.
#[derive(Default)]
pub struct Dependencies {
    /// The sources, the headers and the compilers.
    pub files: Vec<PathBuf>,
    /// The folders that were searched for headers, where a new file could shadow a header in use.
    pub folders: Vec<PathBuf>,
}

impl<'a> Session<'a> {
    /// Creates a session that reports its progress to `observer`. If `jobs` is `None`, the number
    /// of parallel jobs is `NUM_JOBS` or the number of cores, further limited by any jobserver.
    pub fn new(
        toolkit: &Toolkit,
        out_dir: &Path,
        jobs: Option<usize>,
        observer: &'a (dyn Fn(Event<'_>) + Sync),
    ) -> Result<Self> {
        let out_dir = files::absolute(out_dir);
        let cargo_jobs = toolkit.system().text_var("NUM_JOBS").and_then(|jobs| jobs.parse().ok());
        let cores = jobs.or(cargo_jobs).unwrap_or_else(core_count).max(1);
        let parallelism = jobs.map_or(Parallelism::AtMost(cores), Parallelism::Exactly);
        toolkit.for_building().tool("nvcc")?;
        Ok(Self {
            home: Home::with_fallback(toolkit, &out_dir)?,
            out_dir,
            cores,
            parallelism,
            ask: &|| None,
            observer,
        })
    }

    /// Uses `ask` to query the GPUs and the driver, in preference to nvcc's `__nvcc_device_query`
    /// or `nvidia-smi`.
    pub fn with_hardware_query(self, ask: HardwareQuery<'a>) -> Self {
        Self { ask, ..self }
    }

    /// Compiles the sources, and returns the outputs and the paths that they depend on. If any
    /// compile or link fails, nothing new is written to the output folder.
    pub fn compile(
        &self,
        compilation: &Compilation,
        emit: &Emit,
    ) -> Result<(Vec<Output>, Dependencies)> {
        let sources = compilation.sources.list()?;
        let nvcc = Nvcc::new(self.home.clone())?;
        if let Some(note) = &nvcc.host.note {
            (self.observer)(Event::Note(note));
        }
        let arch_support = nvcc.arch_support(self.ask)?;
        let plan = Plan::new(&nvcc, &arch_support, compilation, emit, &sources)?;
        for warning in &arch_support.warnings(plan.relies_on_ptx) {
            (self.observer)(Event::Warning(warning));
        }
        (self.observer)(Event::Planned(plan.compiles.len() + plan.device_link.iter().len()));

        nvcc.check_path(&self.out_dir)?;
        let jobs = || plan.compiles.iter().chain(&plan.device_link);
        self.refuse_overwriting(&plan)?;
        let staging = Staging::new_in(&self.out_dir)?;
        let compiler = &Compiler::new(nvcc.toolchain.clone(), self.parallelism)?;
        let Self { cores, observer, .. } = *self;
        let runner = Runner { nvcc: &nvcc, compiler, cores, staging: staging.path(), observer };
        let done = runner.compile_all(&plan.compiles);
        compiler.take_warnings().iter().for_each(|warning| observer(Event::Warning(warning)));
        let mut done = done?;
        done.extend(plan.device_link.as_ref().map(|job| runner.link(job)).transpose()?);
        plan.archive.iter().try_for_each(|job| runner.archive(job))?;

        // A library replaces the objects that went into it.
        let to_publish = match &plan.archive {
            Some(archive) => vec![archive],
            None => jobs().collect(),
        };
        for job in to_publish {
            let path = self.out_dir.join(&job.output);
            fs::rename(staging.path().join(&job.output), &path).cannot("write", &path)?;
        }
        let mut dependencies =
            Dependencies { files: nvcc.files.clone(), ..Dependencies::default() };
        let mut outputs = Vec::new();
        for (job, JobResult { dependencies: job_dependencies, is_cached }) in jobs().zip(done) {
            dependencies.files.extend(job_dependencies.files);
            dependencies.folders.extend(job_dependencies.folders);
            let path = self.out_dir.join(&plan.archive.as_ref().unwrap_or(job).output);
            outputs.push(Output {
                input: job.source.clone(),
                path,
                is_cached,
                name: job.name.clone(),
                gpu: job.gpu.clone(),
            });
        }
        Ok((outputs, dependencies))
    }

    /// Fails if an output would overwrite one of the source files.
    fn refuse_overwriting(&self, plan: &Plan) -> Result<()> {
        let sources = distinct(plan.compiles.iter().map(|job| files::real_or_same(&job.source)));
        let folder = files::real_or_same(&self.out_dir);
        let mut outputs = plan.compiles.iter().map(|job| folder.join(&job.output));
        outputs.find(|output| sources.binary_search(output).is_ok()).map_or(Ok(()), |source| {
            let message = format!("{} is a source, and would be overwritten", source.display());
            Err(Error::invalid(message).with_help("choose another output folder".to_owned()))
        })
    }
}
