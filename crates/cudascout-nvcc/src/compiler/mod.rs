//! Handles one compiler call: serves it from the cache, compiles and stores it, or leaves it to the
//! plain compiler.

mod cached_call;
mod in_parts;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use cudascout_action::{
    Cache, ExecuteError, Executor, Miss, Outcome, Parallelism, Printed, Stderr, Work,
};
use cudascout_base::{Error, ErrorKind, Memo, Result, files};

pub use self::cached_call::Inputs;
use self::cached_call::{Delivered, subject};
use crate::call::{Call, Driver, Role};
use crate::console::Console;
use crate::headers::{Scans, SearchPath};
use crate::journal::{Program, Recorder, Verdict};
use crate::rewrites::only_arch;
use crate::toolchain::{Toolchain, is_sccache};
use crate::uncached::Uncached;

/// An nvcc, gcc or clang, with the cache and the scheduler in front of it.
pub struct Compiler {
    /// The nvcc, gcc or clang that runs on a cache miss.
    pub toolchain: Toolchain,
    /// The GPUs that `--only-arch` names. If it is empty, every architecture is compiled.
    only_gpus: Vec<u32>,
    cache: Cache,
    executor: Executor,
    scans: Scans,
    /// The include paths that nvcc reported, memoised by its arguments.
    search_paths: Memo<Vec<String>, Option<SearchPath>>,
}

/// A compiler call, with the options for running it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The parsed command line.
    pub call: &'a Call,
    /// A callback that is told why a source has to be compiled, and why its result is not stored.
    pub on_compile: &'a dyn Fn(&Path, &CompileReason),
    /// The job's priority: when two jobs wait for a core, the lower rank goes first.
    pub rank: usize,
    /// Extra arguments, such as `--threads`, that are added when nvcc runs its own steps. They must
    /// not change its output.
    pub extra_nvcc_args: &'a [OsString],
    /// Where nvcc should write a dependency file if the call is not cached, since
    /// [`Compiled::inputs`] is then `None`.
    pub depfile_if_uncached: Option<&'a Path>,
    /// Whether to work out [`Compiled::inputs`].
    pub(crate) wants_inputs: bool,
    pub(crate) console: Option<&'a Console>,
}

/// Why a call is compiled instead of served from the cache.
pub enum CompileReason<'a> {
    /// The cache has no result for the call.
    Miss(&'a Miss),
    /// The call cannot be cached, so the real compiler runs it unchanged.
    Uncached(&'a Uncached),
    /// The call has been compiled, but its result could not be stored.
    NotStored(&'a Uncached),
}

/// The result of one compiler invocation, whether it came from the cache or not.
#[derive(Default)]
pub struct Compiled {
    /// The exit status that the compiler would have.
    pub status: ExitStatus,
    /// The messages that the compiler would print.
    pub printed: Printed,
    /// Whether the whole result came from the cache.
    pub is_cached: bool,
    /// The files that the compile read. It is `None` if the call was left to the plain compiler.
    pub inputs: Option<Inputs>,
}

impl<'a> Job<'a> {
    /// Creates a job with the highest priority and no extra arguments.
    pub fn new(call: &'a Call, on_compile: &'a dyn Fn(&Path, &CompileReason)) -> Self {
        Self {
            call,
            on_compile,
            rank: 0,
            extra_nvcc_args: &[],
            depfile_if_uncached: None,
            wants_inputs: true,
            console: None,
        }
    }

    fn notify(&self, reason: &CompileReason<'_>) {
        (self.on_compile)(self.call.source(), reason);
    }

    fn stderr(&self) -> Stderr {
        if self.console.is_some_and(Console::is_terminal) { Stderr::Terminal } else { Stderr::Pipe }
    }
}

impl Compiler {
    /// Creates a compiler whose cache and memory limit come from the toolchain's environment
    /// variables.
    pub fn new(toolchain: Toolchain, parallelism: Parallelism) -> Result<Self> {
        let cache = Cache::new(&toolchain.system)?;
        let executor = Executor::new(&toolchain.system, parallelism, &cache)?;
        Ok(Self {
            only_gpus: only_arch::wanted_gpus(&toolchain.system)?,
            toolchain,
            cache,
            executor,
            scans: Memo::default(),
            search_paths: Memo::default(),
        })
    }

    /// Parses an nvcc command line, dropping the architectures that `--only-arch` excludes.
    pub fn parse_nvcc_call(&self, args: &[OsString]) -> Call {
        let call = Call::read(args, &self.toolchain.system);
        let dry_run =
            || self.toolchain.dry_run(&call, self.executor.new_folder().ok()?.path()).ok();
        let Some(narrowed) = only_arch::narrowed(&call, &self.only_gpus, &dry_run) else {
            return call;
        };
        let (source, gpus) = (call.source().display(), &self.only_gpus);
        log::debug!(
            "{source}: compiling only for the GPUs {gpus:?}, with the arguments {narrowed:?}"
        );
        Call::read(&narrowed, &self.toolchain.system)
    }

    /// Runs the job's call through the cache, with the same effects as the compiler. With
    /// `CUDASCOUT_VERIFY`, it fails if the plain compiler's result differs.
    pub fn compile(&self, job: &Job<'_>) -> Result<Compiled> {
        let recorder = Recorder::start(job.call.source(), &self.toolchain.system);
        let compiled = self.compile_with(job, &recorder);
        recorder.finish(compiled.as_ref().is_ok_and(|compiled| compiled.status.success()));
        compiled
    }

    /// Runs a command that links or archives, once the scheduler has memory and a core for it.
    pub fn link(&self, command: &mut Command, job: &Job<'_>) -> Result<Compiled> {
        // A link is no compile, so its record is never added to the journal.
        let unrecorded = Recorder::start(job.call.source(), &self.toolchain.system);
        self.run_uncached(command, job, &Uncached::NotACompile, &unrecorded)
    }

    /// Returns the warnings about the remote cache that have not been returned before.
    pub fn take_warnings(&self) -> Vec<String> {
        self.cache.take_warnings()
    }

    /// Returns how many seconds the last compile of `source` to an output of this name took, summed
    /// over its steps.
    pub fn last_seconds(&self, source: &Path, output: &Path) -> Option<f64> {
        self.cache.last_seconds(&subject(source, output))
    }

    /// Counts a call that bypasses the cache in the statistics. If it is a compile, it is also
    /// added to the journal.
    pub(crate) fn count_passed(&self, call: &Call, reason: &Uncached) {
        let recorder = Recorder::start(call.source(), &self.toolchain.system);
        self.count_uncached(call, reason, &recorder);
        if *reason != Uncached::NotACompile {
            recorder.finish(true);
        }
    }

    fn compile_with(&self, job: &Job<'_>, recorder: &Recorder) -> Result<Compiled> {
        let reason = match job.call.check() {
            Ok(()) => match cached_call::through_cache(self, job, recorder)? {
                Ok(Delivered { outcome, is_cached, inputs, .. }) => {
                    let Outcome { status, printed, .. } = outcome;
                    return Ok(Compiled { status, printed, is_cached, inputs });
                }
                Err(reason) => reason,
            },
            Err(reason) => reason,
        };
        let mut plain = self.toolchain.through_launcher();
        plain.args(&job.call.args).args(job.extra_nvcc_args);
        if let Some(depfile) = job.depfile_if_uncached {
            plain.args(["-MD", "-MF"]).arg(depfile);
        }
        self.run_uncached(&mut plain, job, &reason, recorder)
    }

    fn run_uncached(
        &self,
        command: &mut Command,
        job: &Job<'_>,
        reason: &Uncached,
        recorder: &Recorder,
    ) -> Result<Compiled> {
        let report = || {
            job.notify(&CompileReason::Uncached(reason));
            self.count_uncached(job.call, reason, recorder);
        };
        // Preprocessing usually fails because of an error in the source. It is reported as a cache
        // problem only if the plain compiler then succeeds.
        let is_reported_on_success = *reason == Uncached::PreprocessingFails;
        if !is_reported_on_success && *reason != Uncached::Stopped {
            report();
        }
        let is_direct =
            job.console.is_some_and(|console| console.is_terminal() && !console.has_shown_any());
        let stderr = if is_direct { Stderr::Inherited } else { job.stderr() };
        let Outcome { status, printed, .. } =
            self.run_whole_or_fail(command, job, stderr, recorder)?;
        if is_reported_on_success && status.success() {
            report();
        }
        // The scheduler has stored this compile's memory use, which adds to the cache's size.
        self.cache.finish(&|_| {});
        Ok(Compiled { status, printed, ..Compiled::default() })
    }

    fn count_uncached(&self, call: &Call, reason: &Uncached, recorder: &Recorder) {
        log::debug!("{}: compiling without the cache: {reason}", call.source().display());
        recorder.set_verdict(Verdict::Uncached(reason.to_string()), 0.0);
        self.cache.finish(&|stats| stats.add_uncached(reason.name(), &reason.to_string()));
    }

    /// Runs nvcc, gcc or clang as a whole: it starts its own subprocesses and writes the output
    /// files itself.
    fn run_whole(
        &self,
        command: &mut Command,
        job: &Job<'_>,
        stderr: Stderr,
        recorder: &Recorder,
    ) -> Result<Outcome, ExecuteError> {
        // A compiler that is killed cannot remove its temporary files, so its `TMPDIR` is a folder
        // that cudascout removes. There are two exceptions. A launcher may start a server that
        // would outlive the folder, and with debug information nvcc would record the folder's name.
        let roles = [Role::HostDebug, Role::SplitDebug, Role::DeviceDebug];
        let is_recorded =
            job.call.driver == Driver::Nvcc && roles.iter().any(|role| job.call.has(*role));
        let is_launcher = self.toolchain.launcher.is_some()
            || is_sccache(&files::real_or_same(&self.toolchain.program));
        let temporary =
            if is_launcher || is_recorded { None } else { self.executor.new_folder().ok() };
        command.envs(temporary.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let program =
            if job.call.driver == Driver::Nvcc { Program::Nvcc } else { Program::HostCompiler };
        self.run_program(command, program, job, stderr, recorder)
    }

    /// Like [`Self::run_whole`], but turns a failure to run the compiler into an error for the
    /// user, since there is no fallback left.
    fn run_whole_or_fail(
        &self,
        command: &mut Command,
        job: &Job<'_>,
        stderr: Stderr,
        recorder: &Recorder,
    ) -> Result<Outcome> {
        self.run_whole(command, job, stderr, recorder).map_err(|error| match error {
            ExecuteError::Io(error) => Error::io("start", command.get_program().as_ref(), error),
            other => {
                Error::new(ErrorKind::Tool, Uncached::of_step("the compiler", other).to_string())
            }
        })
    }

    fn run_program(
        &self,
        command: &mut Command,
        program: Program,
        job: &Job<'_>,
        stderr: Stderr,
        recorder: &Recorder,
    ) -> Result<Outcome, ExecuteError> {
        let file = files::name_of(job.call.source());
        let work = Work {
            program: program.name(),
            file,
            rank: (job.rank, 0),
            stderr,
            is_wanted: &|| true,
        };
        self.executor
            .run(command, &work)
            .inspect(|outcome| recorder.add_step(program, None, outcome))
    }
}

impl CompileReason<'_> {
    /// Returns the line that `CUDASCOUT_EXPLAIN` prints for `source`.
    pub fn explain(&self, source: &Path) -> String {
        let source = source.display();
        match self {
            Self::Miss(miss) => format!("compiling {source}: {miss}"),
            Self::Uncached(reason) => format!("compiling {source}: it is not cached: {reason}"),
            Self::NotStored(reason) => format!("the result for {source} is not stored: {reason}"),
        }
    }
}
