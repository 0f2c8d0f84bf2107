//! A whole call on its way through the cache: its key, its look-up, its compile and its files.

mod by_host;
mod by_nvcc;
mod by_steps;
mod deliver;
mod device_link;
mod host_command;
mod inputs;
mod key;
mod verify;

use std::cell::OnceCell;
use std::path::Path;

use cudascout_action::settled::Start;
use cudascout_action::{Context, Fact, Made, Miss, Outcome, Served, Sharing, Stats, Upload};
use cudascout_base::{Os, Result, files, vars};

pub use self::inputs::Inputs;
use super::{Compiler, Job, Stale};
use crate::call::{Call, Driver, Role};
use crate::headers::depfile;
use crate::journal::{Recorder, Verdict};
use crate::plan::Planned;
use crate::rewrites::relocate::Folders;
use crate::rewrites::stable_names;
use crate::steps::SourceFacts;
use crate::toolchain::{HostCompiler, Toolchain, Tools};
use crate::uncached::Uncached;

/// The names of the outputs in the result of a whole call.
const OUTPUT: &str = "output";
const PREREQUISITES: &str = "prerequisites";
const MODULE_ID: &str = "module ID";
const HOST_RULE: &str = "the host compiler's rule";
const SPLIT_DEBUG: &str = "split debug information";

/// A call that goes through the cache.
struct CachedCall<'a> {
    compiler: &'a Compiler,
    job: Job<'a>,
    folders: &'a Folders,
    context: &'a Context<'a>,
    start: Start,
    recorder: &'a Recorder,
    plan: OnceCell<Result<Planned, Uncached>>,
    host_compiler_facts: OnceCell<Vec<Fact>>,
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
    /// Whether the compiler has put its files in their places already.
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
    upload: Option<Upload>,
}

/// The inner error says why the call is left to the plain compiler. The outer is a failure of `CUDASCOUT_VERIFY`.
pub(super) fn through_cache(
    compiler: &Compiler,
    job: &Job<'_>,
    recorder: &Recorder,
) -> Result<Result<Delivered, Uncached>> {
    let Compiler { toolchain, .. } = compiler;
    let system = &toolchain.system;
    let need = need_for_real_paths(job.call, toolchain);
    // A device link has no source whose path could reach it.
    let folders = &Folders::of(job.call, toolchain, need.is_none() && !job.call.is_device_link());
    if let Some(reason) = need.filter(|_| system.is_on(vars::PORTABLE)) {
        recorder.set_not_portable(reason);
    }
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
        recorder,
        plan: OnceCell::new(),
        host_compiler_facts: OnceCell::new(),
    };
    let mut delivered = if system.is_on(vars::VERIFY) { call.verified()? } else { call.run() };
    // Only now, so that a result which fails its verification is not shared.
    if let Some(upload) = delivered.as_mut().ok().and_then(|own| own.upload.take()) {
        upload.send();
    }
    Ok(delivered)
}

/// Why a call cannot be compiled with fixed names, if it cannot.
fn need_for_real_paths(call: &Call, toolchain: &Toolchain) -> Option<&'static str> {
    if toolchain.system.host().os() != Os::Linux {
        Some("fixed names need Linux")
    } else if must_run_whole(call, toolchain) {
        Some("nvcc runs its own steps behind a launcher, and for `-gsplit-dwarf`")
    } else if call.has_switch(&["src-in-ptx", "source-in-ptx"]) {
        Some("for `-src-in-ptx`, cicc opens the sources")
    } else {
        None
    }
}

/// An object names its `.dwo` file, so the step that makes both cannot run in a folder of its own.
fn must_run_whole(call: &Call, toolchain: &Toolchain) -> bool {
    toolchain.launcher.is_some() || call.driver == Driver::Nvcc && call.has(Role::SplitDebug)
}

impl CachedCall<'_> {
    /// Looks the call up, or compiles and stores it. Then it puts the files in their places.
    fn run(&self) -> Result<Delivered, Uncached> {
        let (call, cache) = (self.job.call, &self.compiler.cache);
        let (mut report, mut verdict) = (Report::default(), Verdict::Hit);
        let subject = subject(call.source(), &call.output());
        let outputs = self.outputs_to_deliver();
        let confirms = |fact: &Fact| self.host_compiler_facts().contains(fact);
        let sharing = Some(Sharing { outputs: &outputs, confirms: &confirms });
        let mut served =
            cache.reuse_or_make(&subject, &self.key()?, self.context, sharing, |miss| {
                self.job.tell(&Stale::Miss(miss));
                verdict = self.verdict_for(miss);
                let Built { mut outcome, facts, report: own } = self.build()?;
                // Either may have named a file by `__FILE__`, and found none of that fixed name.
                if let Err(reason @ (Uncached::UnknownProbe | Uncached::EmbeddedFile)) = &facts
                    && !self.folders.names.is_empty()
                {
                    return Err(reason.clone());
                }
                outcome.printed = self.folders.names.with_fixed_names(&outcome.printed);
                let facts = facts.and_then(|facts| self.with_facts_of_call(facts, &outcome));
                report = Report { refusal: facts.as_ref().err().cloned(), ..own };
                Ok::<_, Uncached>(Made { outcome, facts: facts.ok() })
            })?;
        served.outcome.printed = self.folders.names.with_real_paths(&served.outcome.printed);
        let prerequisites = served.outcome.outputs.get(PREREQUISITES);
        let prerequisites =
            prerequisites.and_then(|packed| depfile::unpack(packed, self.context.roots));
        if !report.is_delivered {
            self.deliver(&served.outcome, prerequisites.as_deref())?;
        }

        // With no other reason, a fact stopped holding during the compile.
        let is_refused = served.outcome.status.success() && served.facts.is_none();
        let refusal = is_refused.then(|| report.refusal.unwrap_or(Uncached::Unsettled));
        if let Some(reason) = &refusal {
            log::debug!("{subject}: not stored: {reason}");
            self.job.tell(&Stale::NotStored(reason));
            verdict = Verdict::Uncached(reason.to_string());
        }
        if served.is_reused && served.outcome.is_remote {
            verdict = Verdict::RemoteHit;
        }
        let of_steps = report.steps.milliseconds_saved as f64 / 1000.0;
        self.recorder
            .set_verdict(verdict, if served.is_reused { served.outcome.seconds } else { of_steps });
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
        let Served { outcome, is_reused, upload, .. } = served;
        Ok(Delivered { outcome, is_cached: is_reused, refusal, inputs, upload })
    }

    fn verdict_for(&self, miss: &Miss) -> Verdict {
        let is_pinned = matches!(miss, Miss::FactBroken(fact) if Folders::is_pin(fact));
        let is_for_paths = is_pinned && !self.context.system.is_on(vars::PORTABLE);
        Verdict::Miss { reason: format!("{miss:#}"), is_for_paths }
    }

    fn build(&self) -> Result<Built, Uncached> {
        let (call, toolchain) = (self.job.call, &self.compiler.toolchain);
        if call.driver == Driver::Host {
            return self.by_host(self.host_command()?);
        }
        let is_whole = must_run_whole(call, toolchain);
        match self.plan() {
            Ok(Planned::Cuda(plan)) if is_whole => self.by_nvcc(Some(plan)),
            Ok(Planned::Cuda(plan)) => self.by_steps(plan),
            Ok(Planned::Host(_)) => self.by_host(self.host_command()?),
            Ok(Planned::DeviceLink(link)) => self.device_link(link),
            Err(Uncached::UnknownSteps | Uncached::Refused)
                if toolchain.known_files.is_some() && self.folders.names.is_empty() =>
            {
                self.by_nvcc(None)
            }
            Err(reason) => Err(reason),
        }
    }

    /// What nvcc would do.
    fn plan(&self) -> Result<&Planned, Uncached> {
        let Compiler { toolchain, executor, .. } = self.compiler;
        let planned = self.plan.get_or_init(|| {
            let mut planned = toolchain.plan(self.job.call, executor)?;
            if let Planned::Cuda(plan) = &mut planned {
                stable_names::apply(plan);
            }
            Ok(planned)
        });
        planned.as_ref().map_err(Clone::clone)
    }

    /// The facts of the host compiler, as this call would record them if it were compiled now.
    fn host_compiler_facts(&self) -> &[Fact] {
        let of_now = || match self.job.call.driver {
            Driver::Host => Ok(self.host_command()?.compiler.tool.facts),
            Driver::Nvcc => match self.plan()? {
                Planned::Cuda(plan) => Ok(Tools::of(plan, self.context)?.facts),
                Planned::Host(_) => Ok(self.host_command()?.compiler.tool.facts),
                Planned::DeviceLink(link) => self.facts_of_link(link),
            },
        };
        self.host_compiler_facts.get_or_init(|| of_now().unwrap_or_default())
    }

    fn source_facts<'s>(&'s self, compiler: &'s HostCompiler) -> SourceFacts<'s> {
        let Self { folders, context, start, .. } = *self;
        SourceFacts { compiler, folders, context, scans: &self.compiler.scans, start }
    }

    /// Adds what a result depends on, however it was compiled.
    fn with_facts_of_call(
        &self,
        mut facts: Vec<Fact>,
        outcome: &Outcome,
    ) -> Result<Vec<Fact>, Uncached> {
        let (call, context) = (self.job.call, self.context);
        // nvcc read the files of options after the key was made. They must still say the same.
        let spellings =
            |call: &Call| Vec::from_iter(call.typed.iter().map(|own| own.spelling.clone()));
        if call.has(Role::OptionsFile)
            && spellings(&Call::read(&call.args, context.system)) != spellings(call)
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
}

fn count_call(stats: &mut Stats, served: &Served, refusal: Option<&Uncached>) {
    match refusal {
        Some(reason) => stats.add_uncached(reason.name(), &reason.to_string()),
        None if served.is_reused => {
            stats.hits += 1;
            stats.remote_hits += u64::from(served.outcome.is_remote);
            stats.milliseconds_saved += (served.outcome.seconds * 1000.0) as u64;
        }
        None => stats.misses += u64::from(served.outcome.status.success()),
    }
}

/// What a call's last key and time are noted under.
pub(super) fn subject(source: &Path, output: &Path) -> String {
    format!("{} to {}", files::absolute(source).display(), files::name_of(output))
}
