//! Compiles a CUDA source after a cache miss by running nvcc's steps one by one, each through the
//! cache.

use cudascout_action::{Cache, Fact, Outcome, Printed, Stats, was_killed};

use super::{Built, CachedCall, MODULE_ID, OUTPUT, PREREQUISITES, Report};
use crate::headers::Markers;
use crate::headers::depfile;
use crate::plan::{GEN_MODULE_ID_FLAG, Kind, Plan};
use crate::rewrites::fixed_names;
use crate::steps::{Mode, StepContext, StepResult};
use crate::toolchain::{Family, Tools};
use crate::uncached::Uncached;

impl CachedCall<'_> {
    pub(super) fn by_steps(&self, plan: &Plan) -> Result<Built, Uncached> {
        let (plan, tools) = &self.with_tools(plan)?;
        // With `--threads`, a failed call is repeated by plain nvcc, so messages are held back
        // until every step has succeeded.
        let has_threads = self.job.call.threads().is_some_and(|threads| threads > 1);
        let console = if has_threads { None } else { self.job.console };
        let show = |printed: &Printed| {
            let fixed_names = &self.folders.fixed_names;
            console.inspect(|console| {
                console.show_early(
                    &fixed_names.with_real_paths(&fixed_names.with_fixed_names(printed)),
                )
            });
        };
        let mut outcome = Outcome::default();
        outcome.printed.stderr.clone_from(&plan.warnings);
        show(&outcome.printed);

        let steps = self.steps(plan, tools, &self.compiler.cache, Mode::Fast).run(&show)?;
        let (mut stats, mut facts) = (Stats::default(), Ok(tools.facts.clone()));
        for (step, step_result) in plan.steps.iter().zip(&steps) {
            outcome.status = step_result.outcome.status;
            outcome.printed.append(&step_result.outcome.printed);
            outcome.seconds += step_result.outcome.seconds;
            count(&mut stats, step.kind, step_result);
            facts = facts.and_then(|facts| Ok([facts, step_result.facts.clone()?].concat()));
        }
        if has_threads && !outcome.status.success() && !was_killed(outcome.status) {
            return Err(Uncached::FailedWithThreads);
        }

        let output = |step: usize, name: &str| steps.get(step)?.outcome.outputs.get(name).cloned();
        let id_step = plan.steps.iter().find(|step| step.has(GEN_MODULE_ID_FLAG));
        let module_id = id_step.and_then(|step| output(step.index, step.module_id_file()?));
        let result = if outcome.status.success() {
            output(plan.result.step, &plan.result.output)
        } else {
            None
        };
        if let (Ok(facts), Some(result)) = (&mut facts, &result) {
            facts.extend(self.path_facts_of_plan(plan, tools, &result.bytes()?));
        }
        let prerequisites = self
            .markers_of(plan, &steps)?
            .map(|runs| Markers::prerequisites_of(self.job.call.source(), runs));
        let outputs = [
            (OUTPUT, result),
            (PREREQUISITES, prerequisites.map(|listed| depfile::pack(&listed, self.context.roots))),
            (MODULE_ID, module_id),
        ];
        outcome
            .outputs
            .extend(outputs.into_iter().filter_map(|(name, blob)| Some((name.to_owned(), blob?))));
        Ok(Built { outcome, facts, report: Report { steps: stats, ..Report::default() } })
    }

    /// Returns a copy of the plan that uses the fixed folder names, and the programs that its steps
    /// run.
    pub(super) fn with_tools(&self, plan: &Plan) -> Result<(Plan, Tools), Uncached> {
        let (mut plan, tools) = (plan.clone(), Tools::of(plan, self.context)?);
        let (folders, is_gcc) = (self.folders, tools.preprocessor.runs_gcc());
        fixed_names::apply(&mut plan, &folders.fixed_names, &folders.working_folder, is_gcc);
        Ok((plan, tools))
    }

    /// Returns the conditions on folder paths that follow from the compilers, their flags and the
    /// final output, rather than from one step's files.
    fn path_facts_of_plan(&self, plan: &Plan, tools: &Tools, result: &[u8]) -> Vec<Fact> {
        let (folders, context) = (self.folders, self.context);
        let family = if self.compiler.toolchain.is_script() {
            Family::Other
        } else {
            tools.preprocessor.family
        };
        let mut facts =
            folders.path_facts_of_compiler(family, plan.has_debug_information(), context);
        if let Some(compiler) = &tools.host_compiler {
            facts.extend(folders.path_facts_of_object(result, &compiler.real_args, context));
        }
        facts
    }

    pub(super) fn steps<'s>(
        &'s self,
        plan: &'s Plan,
        tools: &'s Tools,
        cache: &'s Cache,
        mode: Mode<'s>,
    ) -> StepContext<'s> {
        let Self { compiler, job, folders, context, start, recorder, .. } = *self;
        let (executor, scans) = (&compiler.executor, &compiler.scans);
        let (call, rank, stderr) = (job.call, job.rank, job.stderr());
        StepContext {
            call,
            plan,
            tools,
            folders,
            context,
            cache,
            executor,
            scans,
            start,
            rank,
            stderr,
            mode,
            recorder,
        }
    }

    /// Returns the line markers from each preprocessor run, or `None` if a run failed.
    fn markers_of(
        &self,
        plan: &Plan,
        steps: &[StepResult],
    ) -> Result<Option<Vec<Markers>>, Uncached> {
        let mut runs = Vec::new();
        for step in plan.of_kind(Kind::Preprocess) {
            let source = steps
                .get(step.index)
                .and_then(|step_result| step_result.outcome.outputs.get(&step.outputs[0]));
            let Some(source) = source else { return Ok(None) };
            let source = source.bytes()?;
            self.recorder.set_headers(&source);
            runs.push(Markers::read(&source)?);
        }
        Ok(Some(runs))
    }
}

/// Adds a finished step to the statistics. Only cudafe++, cicc and ptxas count as steps there.
fn count(stats: &mut Stats, kind: Kind, step_result: &StepResult) {
    let counted = u64::from(matches!(kind, Kind::Cudafe | Kind::Cicc | Kind::Ptxas));
    let counted_as_remote = counted * u64::from(step_result.outcome.is_remote);
    if step_result.is_reused {
        stats.steps_reused += counted;
        stats.remote_steps_reused += counted_as_remote;
        stats.milliseconds_saved += (step_result.outcome.seconds * 1000.0) as u64;
    } else {
        stats.steps_run += counted;
        stats.steps_run_remotely += counted_as_remote;
    }
}
