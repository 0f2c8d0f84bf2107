//! Runs nvcc's steps in place of nvcc. Each step becomes an action, and goes through the cache.
//!
//! Each step has a thread, which waits for the step's inputs and then for the scheduler. When a
//! step fails, those that nvcc would run later are stopped. The earlier ones continue, since nvcc
//! would report their errors first.

mod complete;
mod device;
mod host;
mod on_worker;
mod preprocess;
mod source_facts;

use std::collections::BTreeMap;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use cudascout_action::timestamps::Start;
use cudascout_action::{
    Action, Blob, Cache, Executor, Fact, FactContext, Key, Made, Outcome, Printed, Sharing, Stderr,
    Upload, Work, was_killed,
};
use cudascout_base::files;

pub use self::complete::is_complete;
pub use self::source_facts::SourceFacts;
use crate::call::Call;
use crate::headers::Scans;
use crate::journal::{Program, Recorder};
use crate::plan::{Kind, Plan, Step, StepOutput};
use crate::rewrites::relocate::Folders;
use crate::rewrites::{self, arch_list, stable_names};
use crate::toolchain::Tools;
use crate::uncached::Uncached;

/// The name of the setting that a cached result with compiler messages depends on. The name is also
/// the explanation shown for a cache miss.
pub const COLOURS: &str =
    "the result has messages, and the terminal, the colour settings or the locale changed";

/// The steps of one nvcc call, and everything that is needed to run them.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub call: &'a Call,
    pub plan: &'a Plan,
    pub tools: &'a Tools,
    pub folders: &'a Folders,
    pub context: &'a FactContext<'a>,
    pub cache: &'a Cache,
    pub executor: &'a Executor,
    pub scans: &'a Scans,
    pub start: Start,
    /// The call's priority: when two calls wait for a core, the lower rank goes first.
    pub rank: usize,
    pub stderr: Stderr,
    pub mode: Mode<'a>,
    pub recorder: &'a Recorder,
}

/// Whether nvcc's steps run with cudascout's shortcuts, such as one run of cicc for two
/// architectures, or as nvcc would run them.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// Uses every shortcut, such as running cicc once for two architectures.
    Fast,
    /// Runs nvcc's original commands, changing only the names of files and folders, as a reference
    /// for `CUDASCOUT_VERIFY`. A given `module_id` is used instead of generating a new one.
    Plain { module_id: Option<&'a Blob> },
}

/// The result of one of nvcc's subprocesses, such as ptxas, that ran to its end, successfully or
/// with compile errors.
#[derive(Clone)]
pub struct StepResult {
    pub outcome: Outcome,
    pub is_reused: bool,
    /// The conditions that this step adds for reusing the whole call's result, or the reason why
    /// they are not known.
    pub facts: Result<Vec<Fact>, Uncached>,
}

/// The state that the threads share while the steps of one call run.
struct PlanRun<'a> {
    shared: StepContext<'a>,
    results: Vec<OnceLock<Result<StepResult, Uncached>>>,
    /// The index of the first step that did not succeed.
    first_failure: AtomicUsize,
    /// Whether a preprocessor run has failed without `__CUDA_ARCH_LIST__`, so the source most
    /// likely needs that macro.
    needs_arch_list: AtomicBool,
}

impl StepContext<'_> {
    /// Runs the steps, and returns their results in nvcc's order, up to and including the first
    /// failure. `on_step` is called with each step's messages, in that order, as soon as they are
    /// available.
    pub fn run(self, on_step: &dyn Fn(&Printed)) -> Result<Vec<StepResult>, Uncached> {
        let steps = &PlanRun {
            shared: self,
            results: self.plan.steps.iter().map(|_| OnceLock::new()).collect(),
            first_failure: AtomicUsize::new(usize::MAX),
            needs_arch_list: AtomicBool::new(false),
        };
        self.start.wait_for_clock();
        thread::scope(|scope| {
            for step in &self.plan.steps {
                scope.spawn(move || steps.run_and_publish(step));
            }
            let mut in_order = Vec::new();
            for result in &steps.results {
                let step_result = result.wait().clone()?;
                on_step(&step_result.outcome.printed);
                let has_failed = !step_result.outcome.status.success();
                in_order.push(step_result);
                if has_failed {
                    break;
                }
            }
            Ok(in_order)
        })
    }
}

impl<'a> PlanRun<'a> {
    fn run_and_publish(&self, step: &'a Step) {
        // Other threads wait for this result, so even a panic must leave one.
        let result = panic::catch_unwind(AssertUnwindSafe(|| match step.kind {
            Kind::Preprocess => self.preprocess(step),
            Kind::Cudafe | Kind::Cicc => self.front_end(step),
            Kind::Ptxas => self.ptxas(step),
            Kind::Nvlink => Err(Uncached::UnknownSteps),
            Kind::Fatbinary => self.fatbinary(step),
            Kind::HostCompile => self.host_compile(step),
        }));
        let result = result.unwrap_or_else(|_| Err(Uncached::Crashed("cudascout".to_owned())));
        if !result.as_ref().is_ok_and(|step_result| step_result.outcome.status.success()) {
            self.first_failure.fetch_min(step.index, Ordering::Relaxed);
        }
        _ = self.results[step.index].set(result);
    }

    /// Waits for the step with this index, and returns its outcome if it succeeded.
    fn wait_for(&self, step: usize) -> Option<&Outcome> {
        let step_result = self.results[step].wait().as_ref().ok()?;
        step_result.outcome.status.success().then_some(&step_result.outcome)
    }

    fn output(&self, source: &StepOutput) -> Result<Blob, Uncached> {
        let outcome = self.wait_for(source.step).ok_or(Uncached::Stopped)?;
        outcome.outputs.get(&source.output).cloned().ok_or(Uncached::UnknownSteps)
    }

    fn inputs(&self, step: &Step) -> Result<BTreeMap<String, Blob>, Uncached> {
        step.inputs.iter().map(|(name, source)| Ok((name.clone(), self.output(source)?))).collect()
    }

    /// Returns the action that runs `step` with nvcc's original arguments.
    fn action(&self, step: &'a Step, inputs: BTreeMap<String, Blob>) -> Action<'a> {
        Action {
            tool: self.shared.tools.of_step(step),
            args: step.args.clone(),
            system: &step.system,
            inputs,
            outputs: step.outputs.clone(),
            working_folder: self.working_folder_of(step),
            extra_key: rewrites::key(&[stable_names::NAME]),
        }
    }

    /// Returns the folder that a step must run in, or `None` if any will do. NVIDIA's programs read
    /// only their inputs, but debug information and IR record the current folder.
    fn working_folder_of(&self, step: &Step) -> Option<&'a str> {
        let Folders { working_folder, fixed_names, .. } = self.shared.folders;
        let records_folder = step.has_debug_information() || step.writes_binary_ir();
        match step.kind {
            Kind::Preprocess | Kind::HostCompile => Some(working_folder),
            _ if !records_folder => None,
            _ if fixed_names.fixed(working_folder).is_none() => Some(working_folder),
            // A fixed name such as `/cudascout/project` does not exist on disk, so cicc runs in
            // `/`, which is the same everywhere.
            Kind::Cicc => Some("/"),
            _ => None,
        }
    }

    fn source_facts(&self) -> SourceFacts<'a> {
        let StepContext { tools, folders, context, scans, start, .. } = self.shared;
        SourceFacts { compiler: &tools.preprocessor, folders, context, scans, start }
    }

    /// Takes an action's result from the cache, or runs the action. `facts_of` returns what a
    /// successful result depends on besides `key`, or `Ok(None)` or an error if it must not be
    /// stored.
    fn run_cached(
        &self,
        step: &Step,
        (action, key): (&Action<'_>, &Key),
        facts_of: impl Fn(&Outcome) -> Result<Option<Vec<Fact>>, Uncached>,
    ) -> Result<StepResult, Uncached> {
        let StepContext { cache, context, call, .. } = self.shared;
        let subject = format!("{}: {}", files::absolute(call.source()).display(), step.title());
        let mut not_stored_reason = Uncached::FileChanged;
        let outputs = Vec::from_iter(action.outputs.iter().map(String::as_str));
        // Preprocessed source is not shared with the remote cache: it is large, quick to make, and
        // full of this machine's paths.
        let sharing = (step.kind != Kind::Preprocess)
            .then_some(Sharing { outputs: &outputs, verifies_probe: &|_| false });
        let mut served = cache.reuse_or_make(&subject, key, context, sharing, |_| {
            let outcome = self.execute_for_cache(step, action)?;
            let facts = outcome.status.success().then(|| facts_of(&outcome));
            // If the tool was replaced during the run, it may not be the one in the cache key.
            let mut files = action.tool.facts.clone();
            files.retain(|fact| matches!(fact, Fact::Contents(..)));
            let facts = match facts {
                Some(Ok(Some(mut facts))) if context.first_invalid(&files).is_none() => {
                    facts.extend(
                        (!outcome.printed.is_empty()).then(|| context.setting_fact(COLOURS)),
                    );
                    Some(facts)
                }
                Some(Err(reason)) => {
                    log::debug!("{subject}: not stored: {reason}");
                    not_stored_reason = reason;
                    None
                }
                _ => None,
            };
            Ok::<_, Uncached>(Made { outcome, facts })
        })?;
        served.upload.into_iter().for_each(Upload::send);
        self.shared.executor.move_outputs_to_disk(&mut served.outcome)?;
        let facts = served.facts.ok_or(not_stored_reason);
        Ok(StepResult { outcome: served.outcome, is_reused: served.is_reused, facts })
    }

    /// Runs an action without the cache, because it is quicker to repeat than to store, or must not
    /// be stored.
    fn run_unstored(&self, step: &Step, action: &Action<'_>) -> Result<StepResult, Uncached> {
        Ok(StepResult {
            outcome: self.execute(step, action)?,
            is_reused: false,
            facts: Ok(Vec::new()),
        })
    }

    fn execute_for_cache(&self, step: &Step, action: &Action<'_>) -> Result<Outcome, Uncached> {
        let outcome = self.execute(step, action)?;
        match step.kind {
            Kind::Preprocess if outcome.status.success() => {
                self.with_twins_merged(step, action, outcome)
            }
            _ => Ok(outcome),
        }
    }

    /// Runs an action, and fails if the tool crashed, wrote unexpected files or left a truncated
    /// output.
    fn execute(&self, step: &Step, action: &Action<'_>) -> Result<Outcome, Uncached> {
        let name = &action.tool.name;
        let program = program_of(step, action);
        let is_without_list = arch_list::is_applied_to(action);
        let work = Work {
            program: program.name(),
            file: files::name_of(self.shared.call.source()),
            rank: (self.shared.rank, step.index),
            stderr: self.shared.stderr,
            is_wanted: &|| {
                let is_obsolete = is_without_list && self.needs_arch_list.load(Ordering::Relaxed)
                    || self.has_wrong_module_id(step, action);
                !is_obsolete && step.index <= self.first_failure.load(Ordering::Relaxed)
            },
        };
        let executed = self.execute_anywhere(step, action, &work);
        let (outcome, extra_files) = executed.map_err(|error| Uncached::of_step(name, error))?;
        self.shared.recorder.add_step(program, step.architecture(), &outcome);

        // nvcc prints its own message for a program that crashed or could not start, so the call is
        // left to nvcc.
        if matches!(outcome.status.code(), None | Some(126..=159)) && !was_killed(outcome.status) {
            return Err(Uncached::Crashed(name.clone()));
        }
        // NVIDIA's programs leave extra files that nvcc would delete. Extra files from the host
        // compiler or its wrapper are meant for the user.
        if matches!(step.kind, Kind::Preprocess | Kind::HostCompile)
            && outcome.status.success()
            && !extra_files.is_empty()
        {
            return Err(Uncached::ExtraOutput(name.clone()));
        }
        for (file, blob) in &outcome.outputs {
            if !is_complete(file, &blob.bytes()?) {
                return Err(Uncached::IncompleteOutput(name.clone()));
            }
        }
        Ok(outcome)
    }

    fn is_fast(&self) -> bool {
        matches!(self.shared.mode, Mode::Fast)
    }
}

impl StepResult {
    /// Adds conditions for reusing the whole call's result. The step's own cached result does not
    /// depend on them.
    fn add_facts(&mut self, more: Result<Vec<Fact>, Uncached>) {
        match (&mut self.facts, more) {
            (Ok(facts), Ok(more)) => facts.extend(more),
            (Ok(_), Err(reason)) => self.facts = Err(reason),
            (Err(_), _) => {}
        }
    }
}

/// Returns the kind of program that an action runs, for the scheduler and the journal. The host
/// compiler's step can preprocess, compile or assemble, which take very different time and memory.
fn program_of(step: &Step, action: &Action<'_>) -> Program {
    let has = |flag| action.args.iter().any(|arg| arg.text() == Some(flag));
    match step.kind {
        Kind::Preprocess => Program::Preprocessor,
        Kind::Cudafe => Program::Cudafe,
        Kind::Cicc => Program::Cicc,
        Kind::Ptxas => Program::Ptxas,
        Kind::Nvlink => Program::Nvcc,
        Kind::Fatbinary => Program::Fatbinary,
        Kind::HostCompile if has("-E") => Program::Preprocessor,
        Kind::HostCompile if has("assembler") => Program::Assembler,
        Kind::HostCompile => Program::HostCompiler,
    }
}

/// Returns whether `test` is true for the name and contents of any output.
fn any_output(outcome: &Outcome, test: impl Fn(&str, &[u8]) -> bool) -> io::Result<bool> {
    for (name, blob) in &outcome.outputs {
        if test(name, &blob.bytes()?) {
            return Ok(true);
        }
    }
    Ok(false)
}
