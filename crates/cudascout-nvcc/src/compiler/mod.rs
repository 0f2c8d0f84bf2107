//! One call of nvcc: answered from the cache, or by running its steps, or else by nvcc itself.

mod by_nvcc;
mod by_steps;
mod inputs;
mod key;
mod verify;

use std::cell::{Cell, OnceCell};
use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use cudascout_action::settled::Start;
use cudascout_action::{
    Cache, Context, ExecuteError, Executor, Fact, Made, Miss, Outcome, Parallelism, Printed, Stats,
    Stderr, Work,
};
use cudascout_base::prelude::{Context as _, ErrorExt, Variables};
use cudascout_base::{Error, ErrorKind, Memo, Result, files, vars};
use cudascout_store::disk;

pub use self::inputs::Inputs;
use crate::call::Call;
use crate::console::Console;
use crate::headers::depfile::{self, Prerequisite};
use crate::headers::{Scans, SearchPath};
use crate::plan::Plan;
use crate::rewrites::relocate::Folders;
use crate::rewrites::stable_names;
use crate::toolchain::Toolchain;
use crate::uncached::Uncached;

/// The names of the outputs in the result of a whole call.
const OUTPUT: &str = "output";
const PREREQUISITES: &str = "prerequisites";
const MODULE_ID: &str = "module ID";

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
    pub(crate) console: Option<&'a Console>,
}

/// Why a call is compiled.
pub enum Stale<'a> {
    /// The cache has no result for it.
    Miss(&'a Miss),
    /// It is left to nvcc, or its result cannot be stored.
    Uncached(&'a Uncached),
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

/// A call that goes through the cache.
struct Attempt<'a> {
    compiler: &'a Compiler,
    job: Job<'a>,
    folders: &'a Folders,
    context: &'a Context<'a>,
    start: Start,
    plan: OnceCell<Result<Plan, Uncached>>,
}

/// The result of a whole call that was just compiled.
struct Built {
    outcome: Outcome,
    facts: Result<Vec<Fact>, Uncached>,
    /// The counts of its steps.
    stats: Stats,
    /// Whether its files are in their places already.
    is_delivered: bool,
}

/// The result of a whole call, whose files are in their places.
struct Delivered {
    outcome: Outcome,
    is_cached: bool,
    /// Why it was not stored.
    refusal: Option<Uncached>,
    inputs: Option<Inputs>,
}

impl<'a> Job<'a> {
    /// A job of the first rank, with no further arguments.
    pub fn new(call: &'a Call, on_stale: &'a dyn Fn(&Stale)) -> Self {
        Self { call, on_stale, rank: 0, for_nvcc: &[], rule_if_uncached: None, console: None }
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
            Ok(()) => match self.through_cache(job)? {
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
        let Outcome { status, printed, .. } = self.run_nvcc(nvcc, job, stderr)?;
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

    fn through_cache(&self, job: &Job<'_>) -> Result<Result<Delivered, Uncached>> {
        let (system, folders) = (&self.toolchain.system, &Folders::of(job.call, &self.toolchain));
        let settings =
            folders.settings().into_iter().chain([key::colours(system, job.stderr())]).collect();
        let context =
            &Context { system, digests: self.cache.digests(), roots: &folders.roots, settings };
        let attempt = Attempt {
            compiler: self,
            job: *job,
            folders,
            context,
            start: Start::now(),
            plan: OnceCell::new(),
        };
        if system.is_on(vars::VERIFY) { attempt.verified() } else { Ok(attempt.run()) }
    }

    fn run_nvcc(&self, command: &mut Command, job: &Job<'_>, stderr: Stderr) -> Result<Outcome> {
        // An nvcc that is stopped cannot remove its temporary files. A launcher's server would outlive ours.
        let temporary =
            self.executor.new_folder().ok().filter(|_| self.toolchain.launcher.is_none());
        command.envs(temporary.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let file = files::name_of(job.call.source());
        let work = Work { program: "nvcc", file, rank: (job.rank, 0), stderr, is_wanted: &|| true };
        match self.executor.run(command, &work) {
            Ok(outcome) => Ok(outcome),
            Err(ExecuteError::Io(error)) => {
                Err(error).cannot("start", command.get_program().as_ref())
            }
            Err(other) => {
                Err(Error::new(ErrorKind::Tool, Uncached::of_step("nvcc", other).to_string()))
            }
        }
    }
}

impl Attempt<'_> {
    /// Looks the call up, or compiles and stores it. Then it puts the files in their places.
    fn run(&self) -> Result<Delivered, Uncached> {
        let (call, cache) = (self.job.call, &self.compiler.cache);
        let (mut stats, mut refusal, is_delivered) =
            (Stats::default(), Uncached::Unsettled, Cell::new(false));
        let subject = subject(call.source(), &call.output());
        let served = cache.reuse_or_make(&subject, &self.key()?, self.context, |miss| {
            match call.is_for_native_gpus() {
                true => (self.job.on_stale)(&Stale::Uncached(&Uncached::Native)),
                false => (self.job.on_stale)(&Stale::Miss(miss)),
            }
            let built = self.build()?;
            stats = built.stats;
            is_delivered.set(built.is_delivered);
            let facts =
                built.facts.and_then(|facts| self.with_facts_of_call(facts, &built.outcome));
            Ok::<_, Uncached>(Made {
                outcome: built.outcome,
                facts: facts.map_err(|reason| refusal = reason).ok(),
            })
        })?;
        let prerequisites = served.outcome.outputs.get(PREREQUISITES);
        let prerequisites =
            prerequisites.and_then(|packed| depfile::unpack(packed, self.context.roots));
        if !is_delivered.get() {
            self.deliver(&served.outcome, prerequisites.as_deref())?;
        }

        let is_success = served.outcome.status.success();
        let refusal = (is_success && served.facts.is_none()).then_some(refusal);
        if let Some(reason) = refusal.as_ref().filter(|reason| **reason != Uncached::Native) {
            log::debug!("{subject}: not stored: {reason}");
            (self.job.on_stale)(&Stale::Uncached(reason));
        }
        cache.finish(&|all| {
            all.steps_run += stats.steps_run;
            all.steps_reused += stats.steps_reused;
            all.milliseconds_saved += stats.milliseconds_saved;
            match &refusal {
                Some(reason) => all.add_uncached(reason.name(), &reason.to_string()),
                None if served.is_reused => {
                    all.hits += 1;
                    all.milliseconds_saved += (served.outcome.seconds * 1000.0) as u64;
                }
                None => all.misses += u64::from(is_success),
            }
        });
        // Only a caller that shows the messages itself, as a build script does, asks for the inputs.
        let inputs = prerequisites.filter(|_| self.job.console.is_none());
        let inputs =
            inputs.map(|listed| Inputs::of(call, self.folders, &listed, served.facts.as_deref()));
        Ok(Delivered { outcome: served.outcome, is_cached: served.is_reused, refusal, inputs })
    }

    fn build(&self) -> Result<Built, Uncached> {
        let toolchain = &self.compiler.toolchain;
        match self.plan() {
            Ok(plan) if toolchain.launcher.is_none() => self.by_steps(plan),
            Ok(plan) => self.by_nvcc(Some(plan)),
            Err(Uncached::UnknownSteps | Uncached::Refused) if toolchain.known_files.is_some() => {
                self.by_nvcc(None)
            }
            Err(reason) => Err(reason),
        }
    }

    fn plan(&self) -> Result<&Plan, Uncached> {
        let Compiler { toolchain, executor, .. } = self.compiler;
        let plan = self.plan.get_or_init(|| {
            let mut plan = toolchain.plan(self.job.call, executor)?;
            stable_names::apply(&mut plan);
            Ok(plan)
        });
        plan.as_ref().map_err(Clone::clone)
    }

    /// Adds what a result depends on, however it was compiled.
    fn with_facts_of_call(
        &self,
        mut facts: Vec<Fact>,
        outcome: &Outcome,
    ) -> Result<Vec<Fact>, Uncached> {
        let (call, context) = (self.job.call, self.context);
        if call.is_for_native_gpus() {
            return Err(Uncached::Native);
        }
        // The key has their flags, but nvcc read them later than the key was made.
        let again = Call::read(&call.args, context.system);
        if !again
            .typed
            .iter()
            .map(|own| &own.spelling)
            .eq(call.typed.iter().map(|own| &own.spelling))
        {
            return Err(Uncached::Unsettled);
        }
        if !outcome.printed.is_empty() {
            facts.push(context.setting(crate::steps::COLOURS));
            facts.extend(self.folders.pins_of_messages(&outcome.printed, context));
        }
        Ok(facts)
    }

    fn deliver(
        &self,
        outcome: &Outcome,
        prerequisites: Option<&[Prerequisite]>,
    ) -> Result<(), Uncached> {
        let call = self.job.call;
        let unwritable = |error: Error| {
            log::debug!("{error}");
            let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref());
            Uncached::Io(cause.map_or(std::io::ErrorKind::Other, std::io::Error::kind))
        };
        if let Some((rule, prerequisites)) = call.rule().zip(prerequisites) {
            disk::write(&rule.file, depfile::render(&rule, prerequisites).as_bytes())
                .map_err(unwritable)?;
        }
        if let Some(output) = outcome.outputs.get(OUTPUT) {
            disk::write(&call.output(), &output.bytes()?).map_err(unwritable)?;
        }
        Ok(())
    }
}

/// What a call's last key and time are noted under.
fn subject(source: &Path, output: &Path) -> String {
    format!("{} to {}", files::absolute(source).display(), files::name_of(output))
}

impl fmt::Display for Stale<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Miss(miss) => miss.fmt(f),
            Self::Uncached(reason) => write!(f, "it is not cached: {reason}"),
        }
    }
}
