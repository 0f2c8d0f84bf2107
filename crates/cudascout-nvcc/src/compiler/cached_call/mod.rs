//! Takes one compiler invocation through the cache: computes its key, looks it up, compiles it on a
//! miss, and writes its files.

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

use cudascout_action::timestamps::Start;
use cudascout_action::{Fact, FactContext, Made, Miss, Outcome, Served, Sharing, Stats, Upload};
use cudascout_base::{Os, Result, files, vars};

pub use self::inputs::Inputs;
use super::{CompileReason, Compiler, Job};
use crate::call::{Call, Driver, Role};
use crate::headers::depfile;
use crate::journal::{Recorder, Verdict};
use crate::plan::Planned;
use crate::rewrites::relocate::Folders;
use crate::rewrites::stable_names;
use crate::steps::SourceFacts;
use crate::toolchain::{HostCompiler, Toolchain, Tools};
use crate::uncached::Uncached;

/// The name under which the cache stores a compile's main output, such as the object file. The
/// constants below name its other outputs.
const OUTPUT: &str = "output";
const PREREQUISITES: &str = "prerequisites";
const MODULE_ID: &str = "module ID";
const HOST_DEPFILE: &str = "the host compiler's rule";
const SPLIT_DEBUG: &str = "split debug information";

/// The state of one compiler call while it goes through the cache.
struct CachedCall<'a> {
    compiler: &'a Compiler,
    job: Job<'a>,
    folders: &'a Folders,
    context: &'a FactContext<'a>,
    start: Start,
    recorder: &'a Recorder,
    plan: OnceCell<Result<Planned, Uncached>>,
    host_compiler_facts: OnceCell<Vec<Fact>>,
}

/// The result of a compiler invocation that was just compiled after a cache miss.
struct Built {
    outcome: Outcome,
    facts: Result<Vec<Fact>, Uncached>,
    report: Report,
}

/// Details of a compile that are not stored with its result. A cache hit has the default values.
#[derive(Default)]
struct Report {
    /// How many of the compile's steps were run or reused.
    steps: Stats,
    /// Whether the compiler has already written the output files to their final paths.
    is_delivered: bool,
    /// Why the result cannot be stored, if it cannot.
    not_stored_reason: Option<Uncached>,
}

/// The result of a compiler invocation, after its output files have been written to the paths that
/// it named.
pub(super) struct Delivered {
    pub outcome: Outcome,
    pub is_cached: bool,
    /// Why the result was not stored, if it was not.
    not_stored_reason: Option<Uncached>,
    pub inputs: Option<Inputs>,
    upload: Option<Upload>,
}

/// Serves a call from the cache, or compiles and stores it. The inner error says why the call must
/// be left to the plain compiler. The outer error is a failure of `CUDASCOUT_VERIFY`.
pub(super) fn through_cache(
    compiler: &Compiler,
    job: &Job<'_>,
    recorder: &Recorder,
) -> Result<Result<Delivered, Uncached>> {
    let Compiler { toolchain, .. } = compiler;
    let system = &toolchain.system;
    let real_paths_reason = reason_for_real_paths(job.call, toolchain);
    // A device link compiles no source whose path could end up in the output, so it needs no fixed
    // folder names.
    let folders = &Folders::of(
        job.call,
        toolchain,
        real_paths_reason.is_none() && !job.call.is_device_link(),
    );
    if let Some(reason) = real_paths_reason
        && system.is_on(vars::PORTABLE)
    {
        recorder.set_not_portable(reason);
    }
    let settings =
        folders.settings().into_iter().chain([key::colours(system, job.stderr())]).collect();
    let context =
        &FactContext { system, digests: compiler.cache.digests(), roots: &folders.roots, settings };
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
    // The upload comes last, so that a result that fails verification is not shared.
    if let Some(upload) = delivered.as_mut().ok().and_then(|delivered| delivered.upload.take()) {
        upload.send();
    }
    Ok(delivered)
}

/// Returns why a call cannot be compiled with fixed folder names such as `/cudascout/project`, if
/// it cannot.
fn reason_for_real_paths(call: &Call, toolchain: &Toolchain) -> Option<&'static str> {
    if toolchain.system.host().os() != Os::Linux {
        Some("`--portable` works only on Linux")
    } else if must_run_whole(call, toolchain) {
        Some(
            "`--portable` is not supported behind a launcher such as sccache, or with \
             `-gsplit-dwarf`",
        )
    } else if call.has_switch(&["src-in-ptx", "source-in-ptx"]) {
        Some("with `-src-in-ptx`, cicc must open the sources by their real paths")
    } else {
        None
    }
}

/// Returns whether nvcc must run its own steps. That is so behind a launcher, and with
/// `-gsplit-dwarf`: the object records the path of its `.dwo` file, so it cannot be built in a
/// temporary folder.
fn must_run_whole(call: &Call, toolchain: &Toolchain) -> bool {
    toolchain.launcher.is_some() || call.driver == Driver::Nvcc && call.has(Role::SplitDebug)
}

impl CachedCall<'_> {
    /// Looks the call up in the cache, or compiles and stores it. Then writes its output files.
    fn run(&self) -> Result<Delivered, Uncached> {
        let (call, cache) = (self.job.call, &self.compiler.cache);
        let (mut report, mut verdict) = (Report::default(), Verdict::Hit);
        let subject = subject(call.source(), &call.output());
        let outputs = self.outputs_to_deliver();
        let verifies_probe = |fact: &Fact| self.host_compiler_facts().contains(fact);
        let sharing = Some(Sharing { outputs: &outputs, verifies_probe: &verifies_probe });
        let mut served =
            cache.reuse_or_make(&subject, &self.key()?, self.context, sharing, |miss| {
                self.job.notify(&CompileReason::Miss(miss));
                verdict = self.verdict_for(miss);
                let Built { mut outcome, facts, report: build_report } = self.build()?;
                // `__has_include` or `#embed` may have used `__FILE__`, whose fixed name does not
                // exist on disk. So the plain compiler must repeat the call.
                if let Err(reason @ (Uncached::UnknownProbe | Uncached::EmbeddedFile)) = &facts
                    && !self.folders.fixed_names.is_empty()
                {
                    return Err(reason.clone());
                }
                outcome.printed = self.folders.fixed_names.with_fixed_names(&outcome.printed);
                let facts = facts.and_then(|facts| self.with_facts_of_call(facts, &outcome));
                report =
                    Report { not_stored_reason: facts.as_ref().err().cloned(), ..build_report };
                Ok::<_, Uncached>(Made { outcome, facts: facts.ok() })
            })?;
        served.outcome.printed = self.folders.fixed_names.with_real_paths(&served.outcome.printed);
        let prerequisites = served.outcome.outputs.get(PREREQUISITES);
        let prerequisites =
            prerequisites.and_then(|packed| depfile::unpack(packed, self.context.roots));
        if !report.is_delivered {
            self.deliver(&served.outcome, prerequisites.as_deref())?;
        }

        // If no other reason was given for not storing the result, an input changed during the
        // compile.
        let is_refused = served.outcome.status.success() && served.facts.is_none();
        let not_stored_reason =
            is_refused.then(|| report.not_stored_reason.unwrap_or(Uncached::FileChanged));
        if let Some(reason) = &not_stored_reason {
            log::debug!("{subject}: not stored: {reason}");
            self.job.notify(&CompileReason::NotStored(reason));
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
            count_call(stats, &served, not_stored_reason.as_ref());
        });
        let inputs = match prerequisites {
            Some(listed) if self.job.wants_inputs => {
                Some(Inputs::of(call, self.folders, &listed, served.facts.as_deref()))
            }
            _ => None,
        };
        let Served { outcome, is_reused, upload, .. } = served;
        Ok(Delivered { outcome, is_cached: is_reused, not_stored_reason, inputs, upload })
    }

    fn verdict_for(&self, miss: &Miss) -> Verdict {
        let has_moved =
            matches!(miss, Miss::FactBroken(fact) if Folders::is_avoidable_path_fact(fact));
        let is_for_paths = has_moved && !self.context.system.is_on(vars::PORTABLE);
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
                if toolchain.known_files.is_some() && self.folders.fixed_names.is_empty() =>
            {
                self.by_nvcc(None)
            }
            Err(reason) => Err(reason),
        }
    }

    /// Returns the steps that nvcc would run. `nvcc --dryrun` runs on the first use.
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

    /// Returns the facts that would identify the host compiler if this call were compiled now. They
    /// are used to confirm a result from the remote cache.
    fn host_compiler_facts(&self) -> &[Fact] {
        let current_facts = || match self.job.call.driver {
            Driver::Host => Ok(self.host_command()?.compiler.tool.facts),
            Driver::Nvcc => match self.plan()? {
                Planned::Cuda(plan) => Ok(Tools::of(plan, self.context)?.facts),
                Planned::Host(_) => Ok(self.host_command()?.compiler.tool.facts),
                Planned::DeviceLink(link) => self.facts_of_link(link),
            },
        };
        self.host_compiler_facts.get_or_init(|| current_facts().unwrap_or_default())
    }

    fn source_facts<'s>(&'s self, compiler: &'s HostCompiler) -> SourceFacts<'s> {
        let Self { folders, context, start, .. } = *self;
        SourceFacts { compiler, folders, context, scans: &self.compiler.scans, start }
    }

    /// Adds the conditions that apply however the call was compiled: its options files are
    /// unchanged, and any messages would look the same.
    fn with_facts_of_call(
        &self,
        mut facts: Vec<Fact>,
        outcome: &Outcome,
    ) -> Result<Vec<Fact>, Uncached> {
        let (call, context) = (self.job.call, self.context);
        // nvcc read the options files after the cache key was computed, so they must not have
        // changed since.
        let spellings =
            |call: &Call| Vec::from_iter(call.raw_args.iter().map(|arg| arg.spelling.clone()));
        if call.has(Role::OptionsFile)
            && spellings(&Call::read(&call.args, context.system)) != spellings(call)
        {
            return Err(Uncached::FileChanged);
        }
        if !outcome.printed.is_empty() {
            facts.push(context.setting_fact(crate::steps::COLOURS));
            let messages = [&*outcome.printed.stdout, &outcome.printed.stderr].concat();
            facts.extend(self.folders.path_facts_of_bytes(&messages, context));
        }
        Ok(facts)
    }
}

fn count_call(stats: &mut Stats, served: &Served, not_stored_reason: Option<&Uncached>) {
    match not_stored_reason {
        Some(reason) => stats.add_uncached(reason.name(), &reason.to_string()),
        None if served.is_reused => {
            stats.hits += 1;
            stats.remote_hits += u64::from(served.outcome.is_remote);
            stats.milliseconds_saved += (served.outcome.seconds * 1000.0) as u64;
        }
        None => stats.misses += u64::from(served.outcome.status.success()),
    }
}

/// Returns the label under which the cache remembers a call's last key and duration, such as
/// `/src/k.cu to k.o`.
pub(super) fn subject(source: &Path, output: &Path) -> String {
    format!("{} to {}", files::absolute(source).display(), files::name_of(output))
}
