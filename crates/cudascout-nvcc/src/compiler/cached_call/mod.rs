//! A whole call on its way through the cache: its key, its look-up, its compile and its files.

mod by_nvcc;
mod by_steps;
mod inputs;
mod key;
mod verify;

use std::cell::OnceCell;
use std::path::Path;

use cudascout_action::settled::Start;
use cudascout_action::{Context, Fact, Made, Outcome, Served, Stats};
use cudascout_base::prelude::Variables;
use cudascout_base::{Error, Result, files, vars};
use cudascout_store::disk;

pub use self::inputs::Inputs;
use super::{Compiler, Job, Stale};
use crate::call::Call;
use crate::headers::depfile::{self, Prerequisite};
use crate::plan::Plan;
use crate::rewrites::relocate::Folders;
use crate::rewrites::stable_names;
use crate::uncached::Uncached;

/// The names of the outputs in the result of a whole call.
const OUTPUT: &str = "output";
const PREREQUISITES: &str = "prerequisites";
const MODULE_ID: &str = "module ID";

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
pub(super) struct Delivered {
    pub outcome: Outcome,
    pub is_cached: bool,
    /// Why it was not stored.
    refusal: Option<Uncached>,
    pub inputs: Option<Inputs>,
}

/// The inner error says why the call is left to nvcc. The outer is a failure of `CUDASCOUT_VERIFY`.
pub(super) fn through_cache(
    compiler: &Compiler,
    job: &Job<'_>,
) -> Result<Result<Delivered, Uncached>> {
    let (system, folders) =
        (&compiler.toolchain.system, &Folders::of(job.call, &compiler.toolchain));
    let settings =
        folders.settings().into_iter().chain([key::colours(system, job.stderr())]).collect();
    let context =
        &Context { system, digests: compiler.cache.digests(), roots: &folders.roots, settings };
    let call = CachedCall {
        compiler,
        job: *job,
        folders,
        context,
        start: Start::now(),
        plan: OnceCell::new(),
    };
    if system.is_on(vars::VERIFY) { call.verified() } else { Ok(call.run()) }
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
            let messages = [&*outcome.printed.stdout, &outcome.printed.stderr].concat();
            facts.extend(self.folders.pins_of_text(&messages, context));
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
pub(super) fn subject(source: &Path, output: &Path) -> String {
    format!("{} to {}", files::absolute(source).display(), files::name_of(output))
}
