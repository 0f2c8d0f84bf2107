//! Planning a compilation, and running it.

mod plan;
mod run;

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_action::{Parallelism, core_count};
use cudascout_base::Context;
use cudascout_base::{Error, Result, distinct, files};
use cudascout_engine::Toolkit;
use cudascout_home::Home;
use cudascout_nvcc::{Compiler, Stale};
use cudascout_store::disk::Staging;

use self::plan::Plan;
use self::run::{Done, Runner};
use crate::Compilation;
use crate::nvcc::Nvcc;
use crate::targets::Ask;

/// What to make of the sources.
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

/// A file that was made.
#[derive(Clone, Debug)]
pub struct Output {
    /// The source. For a device link, it is empty.
    pub input: PathBuf,
    /// Where the result is. In a library, that is the library.
    pub path: PathBuf,
    /// Whether it came from the cache.
    pub is_cached: bool,
    /// The source's own name, which no other in the compilation has.
    pub name: String,
    /// The GPU of a cubin, such as `sm_80`.
    pub gpu: Option<String>,
}

/// What happens during a build. Events come from any thread.
pub enum Event<'a> {
    /// This many files will be made.
    Planned(usize),
    /// A choice that the user should hear of.
    Note(&'a str),
    /// What is built will not run well on this machine, or the remote cache has a problem.
    Warning(&'a str),
    /// A source must be compiled, for this reason.
    Stale(&'a Path, &'a Stale<'a>),
    /// A file is done, and this is what nvcc said of it, now or when it was cached.
    Finished(&'a Path, &'a str),
}

/// One toolkit, one output folder, and the cores to use.
pub struct Session<'a> {
    /// The toolkit that compiles.
    pub home: Home,
    out_dir: PathBuf,
    cores: usize,
    parallelism: Parallelism,
    ask: Ask<'a>,
    observer: &'a (dyn Fn(Event<'_>) + Sync),
}

/// What a build depends on. A path may come more than once.
#[derive(Default)]
pub struct Dependencies {
    /// The sources, the headers and the compilers.
    pub files: Vec<PathBuf>,
    /// A new file in one of these may hide a header.
    pub folders: Vec<PathBuf>,
}

impl<'a> Session<'a> {
    /// With no number of `jobs`, a jobserver or else the number of cores decides.
    pub fn new(
        toolkit: &Toolkit,
        out_dir: &Path,
        jobs: Option<usize>,
        observer: &'a (dyn Fn(Event<'_>) + Sync),
    ) -> Result<Self> {
        let out_dir = files::absolute(out_dir);
        let stated = toolkit.system().text_var("NUM_JOBS").and_then(|jobs| jobs.parse().ok());
        let cores = jobs.or(stated).unwrap_or_else(core_count).max(1);
        let parallelism = jobs.map_or(Parallelism::AtMost(cores), Parallelism::Exactly);
        toolkit.for_building().tool("nvcc")?;
        Ok(Self {
            home: Home::or_below(toolkit, &out_dir)?,
            out_dir,
            cores,
            parallelism,
            ask: &|| None,
            observer,
        })
    }

    /// Asks the driver this way, and not through nvcc's helper or `nvidia-smi`.
    pub fn asking(self, ask: Ask<'a>) -> Self {
        Self { ask, ..self }
    }

    /// Compiles, and gives what was made and what that depends on. If anything fails, nothing new
    /// is in the output folder.
    pub fn compile(
        &self,
        compilation: &Compilation,
        emit: &Emit,
    ) -> Result<(Vec<Output>, Dependencies)> {
        let sources = compilation.sources.list()?;
        let nvcc = Nvcc::new(self.home.clone())?;
        nvcc.host.note.as_deref().inspect(|note| (self.observer)(Event::Note(note)));
        let support = nvcc.support(self.ask)?;
        let plan = Plan::new(&nvcc, &support, compilation, emit, &sources)?;
        support
            .warnings(plan.relies_on_ptx)
            .iter()
            .for_each(|warning| (self.observer)(Event::Warning(warning)));
        (self.observer)(Event::Planned(plan.compiles.len() + plan.device_link.iter().len()));

        nvcc.check_path(&self.out_dir)?;
        let jobs = || plan.compiles.iter().chain(&plan.device_link);
        self.refuse_overwriting(&plan)?;
        let staging = Staging::within(&self.out_dir)?;
        let compiler = &Compiler::new(nvcc.toolchain.clone(), self.parallelism)?;
        let Self { cores, observer, .. } = *self;
        let runner = Runner { nvcc: &nvcc, compiler, cores, staging: staging.path(), observer };
        let done = runner.compile_all(&plan.compiles);
        compiler.take_warnings().iter().for_each(|warning| observer(Event::Warning(warning)));
        let mut done = done?;
        done.extend(plan.device_link.as_ref().map(|job| runner.link(job)).transpose()?);
        plan.archive.iter().try_for_each(|job| runner.archive(job))?;

        for job in jobs().filter(|_| plan.archive.is_none()).chain(&plan.archive) {
            let path = self.out_dir.join(&job.output);
            fs::rename(staging.path().join(&job.output), &path).cannot("write", &path)?;
        }
        let mut dependencies =
            Dependencies { files: nvcc.files.clone(), ..Dependencies::default() };
        let mut outputs = Vec::new();
        for (job, Done { dependencies: own, is_cached }) in jobs().zip(done) {
            dependencies.files.extend(own.files);
            dependencies.folders.extend(own.folders);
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
