//! One call of nvcc: answered from the cache, or by running its steps, or else by nvcc itself.

mod cached_call;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use cudascout_action::{
    Cache, ExecuteError, Executor, Miss, Outcome, Parallelism, Printed, Stderr, Work,
};
use cudascout_base::prelude::ErrorExt;
use cudascout_base::{Error, ErrorKind, Memo, Result, files};

pub use self::cached_call::Inputs;
use self::cached_call::{Delivered, subject};
use crate::call::{Call, Role};
use crate::console::Console;
use crate::headers::{Scans, SearchPath};
use crate::toolchain::Toolchain;
use crate::uncached::Uncached;

/// An nvcc, with the cache and the scheduler in front of it.
pub struct Compiler {
    /// The nvcc.
    pub toolchain: Toolchain,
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
    /// Hears why the call has to be compiled, and then why its result is not stored.
    pub on_stale: &'a dyn Fn(&Stale),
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
    /// It is left to nvcc, or it is known at once that its result cannot be stored.
    Uncached(&'a Uncached),
    /// It has been compiled, and its result turned out not to be storable.
    NotStored(&'a Uncached),
}

/// How a call ended.
#[derive(Default)]
pub struct Compiled {
    /// The exit status that nvcc would have.
    pub status: ExitStatus,
    /// The messages that nvcc would print.
    pub printed: Printed,
    /// Whether the cache had its whole result.
    pub is_cached: bool,
    /// What it read, unless it was left to nvcc.
    pub inputs: Option<Inputs>,
}

impl<'a> Job<'a> {
    /// A job of the first rank, with no further arguments.
    pub fn new(call: &'a Call, on_stale: &'a dyn Fn(&Stale)) -> Self {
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
            toolchain,
            cache,
            executor,
            scans: Memo::default(),
            search_paths: Memo::default(),
        })
    }

    /// Does what nvcc would. With `CUDASCOUT_VERIFY`, it is an error if plain nvcc does otherwise.
    pub fn compile(&self, job: &Job<'_>) -> Result<Compiled> {
        let reason = match job.call.check() {
            Ok(()) => match cached_call::through_cache(self, job)? {
                Ok(Delivered { outcome, is_cached, inputs, .. }) => {
                    return Ok(Compiled {
                        status: outcome.status,
                        printed: outcome.printed,
                        is_cached,
                        inputs,
                    });
                }
                Err(reason) => reason,
            },
            Err(reason) => reason,
        };
        let mut nvcc = self.toolchain.through_launcher();
        nvcc.args(&job.call.args).args(job.for_nvcc);
        if let Some(rule) = job.rule_if_uncached {
            nvcc.args(["-MD", "-MF"]).arg(rule);
        }
        self.leave_to_nvcc(&mut nvcc, job, &reason)
    }

    /// Runs a command of nvcc that the cache cannot serve, once the scheduler admits it.
    pub fn leave_to_nvcc(
        &self,
        nvcc: &mut Command,
        job: &Job<'_>,
        reason: &Uncached,
    ) -> Result<Compiled> {
        if *reason != Uncached::Stopped {
            (job.on_stale)(&Stale::Uncached(reason));
            self.count_uncached(job.call, reason);
        }
        let is_direct = job.console.is_some_and(|own| own.is_terminal() && !own.has_shown_any());
        let stderr = if is_direct { Stderr::Inherited } else { job.stderr() };
        let Outcome { status, printed, .. } = self.run_nvcc_or_fail(nvcc, job, stderr)?;
        // The scheduler has noted its memory.
        self.cache.finish(&|_| {});
        Ok(Compiled { status, printed, ..Compiled::default() })
    }

    /// The seconds that all the steps for an output of this name last took.
    pub fn last_seconds(&self, source: &Path, output: &Path) -> Option<f64> {
        self.cache.last_seconds(&subject(source, output))
    }

    pub(crate) fn count_uncached(&self, call: &Call, reason: &Uncached) {
        log::debug!("{}: left to nvcc: {reason}", call.source().display());
        self.cache.finish(&|stats| stats.add_uncached(reason.name(), &reason.to_string()));
    }

    fn run_nvcc(
        &self,
        command: &mut Command,
        job: &Job<'_>,
        stderr: Stderr,
    ) -> Result<Outcome, ExecuteError> {
        // An nvcc that is stopped cannot remove its temporary files, so it gets a folder of ours. A launcher
        // does not: it may start a server, which would outlive that folder. Nor does a call with debug
        // information, which would record the folder's name.
        let is_recorded = job.call.has(Role::HostDebug) || job.call.has(Role::DeviceDebug);
        let gets_own_folder = self.toolchain.launcher.is_none() && !is_recorded;
        let temporary = gets_own_folder.then(|| self.executor.new_folder().ok()).flatten();
        command.envs(temporary.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let file = files::name_of(job.call.source());
        let work = Work { program: "nvcc", file, rank: (job.rank, 0), stderr, is_wanted: &|| true };
        self.executor.run(command, &work)
    }

    /// The same, where nothing is left to try after an error.
    fn run_nvcc_or_fail(
        &self,
        command: &mut Command,
        job: &Job<'_>,
        stderr: Stderr,
    ) -> Result<Outcome> {
        self.run_nvcc(command, job, stderr).map_err(|error| match error {
            ExecuteError::Io(error) => Error::io("start", command.get_program().as_ref(), error),
            other => Error::new(ErrorKind::Tool, Uncached::of_step("nvcc", other).to_string()),
        })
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
