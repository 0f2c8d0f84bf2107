//! One call of a compiler: answered from the cache, or compiled and stored, or else left to the compiler.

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
    /// The compiler itself.
    pub toolchain: Toolchain,
    /// The only GPUs to compile for, if there are any.
    only_gpus: Vec<u32>,
    cache: Cache,
    executor: Executor,
    scans: Scans,
    /// By the arguments that lead to them.
    search_paths: Memo<Vec<String>, Option<SearchPath>>,
}

/// A call, and how to carry it out.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The call.
    pub call: &'a Call,
    /// Hears why a source has to be compiled, and then why its result is not stored.
    pub on_stale: &'a dyn Fn(&Path, &Stale),
    /// Of two jobs that wait for a core, the lower rank goes first.
    pub rank: usize,
    /// More arguments for when nvcc runs its own steps. They must not change its output.
    pub for_nvcc: &'a [OsString],
    /// Where nvcc writes a Make rule if the call is left to it, since its inputs are then not learned.
    pub rule_if_uncached: Option<&'a Path>,
    /// Whether to work out [`Compiled::inputs`].
    pub(crate) wants_inputs: bool,
    pub(crate) console: Option<&'a Console>,
}

/// Why a call is compiled.
pub enum Stale<'a> {
    /// The cache has no result for it.
    Miss(&'a Miss),
    /// It is left to the plain compiler.
    Uncached(&'a Uncached),
    /// It has been compiled, and its result turned out not to be storable.
    NotStored(&'a Uncached),
}

/// How a call ended.
#[derive(Default)]
pub struct Compiled {
    /// The exit status that the compiler would have.
    pub status: ExitStatus,
    /// The messages that the compiler would print.
    pub printed: Printed,
    /// Whether the cache had its whole result.
    pub is_cached: bool,
    /// What it read, unless it was left to the plain compiler.
    pub inputs: Option<Inputs>,
}

impl<'a> Job<'a> {
    /// A job of the first rank, with no further arguments.
    pub fn new(call: &'a Call, on_stale: &'a dyn Fn(&Path, &Stale)) -> Self {
        Self {
            call,
            on_stale,
            rank: 0,
            for_nvcc: &[],
            rule_if_uncached: None,
            wants_inputs: true,
            console: None,
        }
    }

    fn tell(&self, stale: &Stale<'_>) {
        (self.on_stale)(self.call.source(), stale);
    }

    fn stderr(&self) -> Stderr {
        if self.console.is_some_and(Console::is_terminal) { Stderr::Terminal } else { Stderr::Pipe }
    }
}

impl Compiler {
    /// With the cache and the memory limit that the toolchain's variables describe.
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

    /// Reads a command line of nvcc. The call has only the architectures that `--only-arch` leaves.
    pub fn call_of_nvcc(&self, args: &[OsString]) -> Call {
        let call = Call::read(args, &self.toolchain.system);
        let dry_run =
            || self.toolchain.dry_run(&call, self.executor.new_folder().ok()?.path()).ok();
        let Some(narrowed) = only_arch::narrowed(&call, &self.only_gpus, &dry_run) else {
            return call;
        };
        log::debug!("{}: for {:?} alone: {narrowed:?}", call.source().display(), self.only_gpus);
        Call::read(&narrowed, &self.toolchain.system)
    }

    /// Does what the compiler would. With `CUDASCOUT_VERIFY`, it is an error if the plain one does otherwise.
    pub fn compile(&self, job: &Job<'_>) -> Result<Compiled> {
        let recorder = Recorder::start(job.call.source(), &self.toolchain.system);
        let compiled = self.compile_with(job, &recorder);
        recorder.finish(compiled.as_ref().is_ok_and(|compiled| compiled.status.success()));
        compiled
    }

    /// Runs a command that links or archives, once the scheduler admits it.
    pub fn link(&self, command: &mut Command, job: &Job<'_>) -> Result<Compiled> {
        // A link is no compile, so its record is never added to the journal.
        let unrecorded = Recorder::start(job.call.source(), &self.toolchain.system);
        self.run_uncached(command, job, &Uncached::NotACompile, &unrecorded)
    }

    /// What the user should hear about the remote cache. Each warning is given once.
    pub fn take_warnings(&self) -> Vec<String> {
        self.cache.take_warnings()
    }

    /// The seconds that all the steps for an output of this name last took.
    pub fn last_seconds(&self, source: &Path, output: &Path) -> Option<f64> {
        self.cache.last_seconds(&subject(source, output))
    }

    /// Counts a call that is not run here, and adds it to the journal unless it compiles nothing.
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
        plain.args(&job.call.args).args(job.for_nvcc);
        if let Some(rule) = job.rule_if_uncached {
            plain.args(["-MD", "-MF"]).arg(rule);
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
            job.tell(&Stale::Uncached(reason));
            self.count_uncached(job.call, reason, recorder);
        };
        // Preprocessing most often fails for an error in the source, which is no fault of the cache.
        let is_reported_on_success = *reason == Uncached::PreprocessingFails;
        if !is_reported_on_success && *reason != Uncached::Stopped {
            report();
        }
        let is_direct = job.console.is_some_and(|own| own.is_terminal() && !own.has_shown_any());
        let stderr = if is_direct { Stderr::Inherited } else { job.stderr() };
        let Outcome { status, printed, .. } =
            self.run_whole_or_fail(command, job, stderr, recorder)?;
        if is_reported_on_success && status.success() {
            report();
        }
        // The scheduler has noted its memory.
        self.cache.finish(&|_| {});
        Ok(Compiled { status, printed, ..Compiled::default() })
    }

    fn count_uncached(&self, call: &Call, reason: &Uncached, recorder: &Recorder) {
        log::debug!("{}: left to the plain compiler: {reason}", call.source().display());
        recorder.set_verdict(Verdict::Uncached(reason.to_string()), 0.0);
        self.cache.finish(&|stats| stats.add_uncached(reason.name(), &reason.to_string()));
    }

    /// Runs a driver, which starts its own steps and writes where the call says.
    fn run_whole(
        &self,
        command: &mut Command,
        job: &Job<'_>,
        stderr: Stderr,
        recorder: &Recorder,
    ) -> Result<Outcome, ExecuteError> {
        // A driver that is stopped cannot remove its temporary files, so it gets a folder of ours. A launcher
        // does not: it may start a server, which would outlive that folder. Nor does a call with debug
        // information, in which nvcc would record the folder's name.
        let roles = [Role::HostDebug, Role::SplitDebug, Role::DeviceDebug];
        let is_recorded =
            job.call.driver == Driver::Nvcc && roles.iter().any(|role| job.call.has(*role));
        let is_launcher = self.toolchain.launcher.is_some()
            || is_sccache(&files::real_or_same(&self.toolchain.program));
        let temporary =
            (!is_launcher && !is_recorded).then(|| self.executor.new_folder().ok()).flatten();
        command.envs(temporary.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let program =
            if job.call.driver == Driver::Nvcc { Program::Nvcc } else { Program::HostCompiler };
        self.run_program(command, program, job, stderr, recorder)
    }

    /// The same, where nothing is left to try after an error.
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

impl Stale<'_> {
    /// The line that `CUDASCOUT_EXPLAIN` prints.
    pub fn explain(&self, source: &Path) -> String {
        let source = source.display();
        match self {
            Self::Miss(miss) => format!("compiling {source}: {miss}"),
            Self::Uncached(reason) => format!("compiling {source}: it is not cached: {reason}"),
            Self::NotStored(reason) => format!("the result for {source} is not stored: {reason}"),
        }
    }
}
