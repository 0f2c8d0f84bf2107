//! One call of nvcc: answered from the cache, or by running its steps, or else by nvcc itself.

mod by_nvcc;
mod by_steps;
mod inputs;
mod key;
mod verify;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use cudascout_action::settled::Start;
use cudascout_action::{
    Cache, Context, ExecuteError, Executor, Fact, Made, Miss, Outcome, Parallelism, Printed,
    Served, Stats, Stderr, Work,
};
use cudascout_base::prelude::{ErrorExt, Variables};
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

/// A call that goes through the cache.
struct CachedCall<'a> {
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
    report: Report,
}

/// What is known of a compile besides its result. For a hit, it is the default.
#[derive(Default)]
struct Report {
    /// The counts of its steps.
    steps: Stats,
    /// Whether nvcc has put its files in their places already.
    is_delivered: bool,
    /// Why its result cannot be stored.
    refusal: Option<Uncached>,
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

    fn through_cache(&self, job: &Job<'_>) -> Result<Result<Delivered, Uncached>> {
        let (system, folders) = (&self.toolchain.system, &Folders::of(job.call, &self.toolchain));
        let settings =
            folders.settings().into_iter().chain([key::colours(system, job.stderr())]).collect();
        let context =
            &Context { system, digests: self.cache.digests(), roots: &folders.roots, settings };
        let attempt = CachedCall {
            compiler: self,
            job: *job,
            folders,
            context,
            start: Start::now(),
            plan: OnceCell::new(),
        };
        if system.is_on(vars::VERIFY) { attempt.verified() } else { Ok(attempt.run()) }
    }

    fn run_nvcc(
        &self,
        command: &mut Command,
        job: &Job<'_>,
        stderr: Stderr,
    ) -> Result<Outcome, ExecuteError> {
        // An nvcc that is stopped cannot remove its temporary files, so it gets a folder of ours. A launcher
        // does not: it may start a server, which would outlive that folder.
        let temporary =
            self.toolchain.launcher.is_none().then(|| self.executor.new_folder().ok()).flatten();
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

impl CachedCall<'_> {
    /// Looks the call up, or compiles and stores it. Then it puts the files in their places.
    fn run(&self) -> Result<Delivered, Uncached> {
        let (call, cache) = (self.job.call, &self.compiler.cache);
        let mut report = Report::default();
        let subject = subject(call.source(), &call.output());
        let served = cache.reuse_or_make(&subject, &self.key()?, self.context, |miss| {
            let is_native = call.is_for_native_gpus();
            (self.job.on_stale)(&if is_native {
                Stale::Uncached(&Uncached::Native)
            } else {
                Stale::Miss(miss)
            });
            let built = self.build()?;
            let facts =
                built.facts.and_then(|facts| self.with_facts_of_call(facts, &built.outcome));
            report = Report { refusal: facts.as_ref().err().cloned(), ..built.report };
            Ok::<_, Uncached>(Made { outcome: built.outcome, facts: facts.ok() })
        })?;
        let prerequisites = served.outcome.outputs.get(PREREQUISITES);
        let prerequisites =
            prerequisites.and_then(|packed| depfile::unpack(packed, self.context.roots));
        if !report.is_delivered {
            self.deliver(&served.outcome, prerequisites.as_deref())?;
        }

        // With no other reason, a fact stopped holding during the compile.
        let is_refused = served.outcome.status.success() && served.facts.is_none();
        let refusal = is_refused.then(|| report.refusal.unwrap_or(Uncached::Unsettled));
        if let Some(reason) = refusal.as_ref().filter(|reason| **reason != Uncached::Native) {
            log::debug!("{subject}: not stored: {reason}");
            (self.job.on_stale)(&Stale::NotStored(reason));
        }
        cache.finish(&|stats| {
            stats.add_steps(&report.steps);
            count_call(stats, &served, refusal.as_ref());
        });
        let inputs = match prerequisites {
            Some(listed) if self.job.wants_inputs => {
                Some(Inputs::of(call, self.folders, &listed, served.facts.as_deref()))
            }
            _ => None,
        };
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
        // nvcc read the files of options after the key was made. They must still say the same.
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
            // The assembler makes a new file. NVIDIA's programs write into the old one, which keeps its mode.
            let write = if call.output_format() == "o" { disk::write } else { disk::rewrite };
            write(&call.output(), &output.bytes()?).map_err(unwritable)?;
        }
        Ok(())
    }
}

fn count_call(stats: &mut Stats, served: &Served, refusal: Option<&Uncached>) {
    match refusal {
        Some(reason) => stats.add_uncached(reason.name(), &reason.to_string()),
        None if served.is_reused => {
            stats.hits += 1;
            stats.milliseconds_saved += (served.outcome.seconds * 1000.0) as u64;
        }
        None => stats.misses += u64::from(served.outcome.status.success()),
    }
}

/// What a call's last key and time are noted under.
fn subject(source: &Path, output: &Path) -> String {
    format!("{} to {}", files::absolute(source).display(), files::name_of(output))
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
