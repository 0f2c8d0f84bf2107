//! Compiling a call by running nvcc's steps, each through the cache.

use std::collections::HashSet;

use cudascout_action::{Cache, Outcome, Printed, Stats, is_kill};

use super::{Built, CachedCall, MODULE_ID, OUTPUT, PREREQUISITES, Report};
use crate::headers::Markers;
use crate::headers::depfile::{self, Prerequisite};
use crate::plan::{Kind, MAKES_MODULE_ID, Plan};
use crate::steps::{Mode, StepContext, StepResult};
use crate::toolchain::Tools;
use crate::uncached::Uncached;

impl CachedCall<'_> {
    pub(super) fn by_steps(&self, plan: &Plan) -> Result<Built, Uncached> {
        let tools = &Tools::of(plan, self.context)?;
        // With several threads, the messages are known only once it is clear that no step fails.
        let has_threads = self.job.call.threads().is_some_and(|threads| threads > 1);
        let console = self.job.console.filter(|_| !has_threads);
        let show =
            |printed: &Printed| console.iter().for_each(|console| console.show_early(printed));
        let mut outcome = Outcome::default();
        outcome.printed.stderr.clone_from(&plan.warnings);
        show(&outcome.printed);

        let steps = self.steps(plan, tools, &self.compiler.cache, Mode::Fast).run(&show)?;
        let (mut stats, mut facts) = (Stats::default(), Ok(tools.facts.clone()));
        for (step, done) in plan.steps.iter().zip(&steps) {
            outcome.status = done.outcome.status;
            outcome.printed.append(&done.outcome.printed);
            outcome.seconds += done.outcome.seconds;
            count(&mut stats, step.kind, done);
            facts = facts.and_then(|facts| Ok([facts, done.facts.clone()?].concat()));
        }
        if has_threads && !outcome.status.success() && !is_kill(outcome.status) {
            return Err(Uncached::FailedWithThreads);
        }
        if let Ok(facts) = &mut facts
            && (plan.has_debug_information()
                || !tools.preprocessor.is_gcc_itself
                || self.compiler.toolchain.is_script())
        {
            facts.extend(self.folders.pin_all(self.context));
        }

        let output = |step: usize, name: &str| steps.get(step)?.outcome.outputs.get(name).cloned();
        let maker = plan.steps.iter().find(|step| step.has(MAKES_MODULE_ID));
        let module_id = maker.and_then(|step| output(step.index, step.module_id_file()?));
        let prerequisites = self.prerequisites(plan, &steps)?;
        let outputs = [
            (
                OUTPUT,
                output(plan.result.step, &plan.result.output).filter(|_| outcome.status.success()),
            ),
            (PREREQUISITES, prerequisites.map(|listed| depfile::pack(&listed, self.context.roots))),
            (MODULE_ID, module_id),
        ];
        outcome
            .outputs
            .extend(outputs.into_iter().filter_map(|(name, blob)| Some((name.to_owned(), blob?))));
        Ok(Built { outcome, facts, report: Report { steps: stats, ..Report::default() } })
    }

    pub(super) fn steps<'s>(
        &'s self,
        plan: &'s Plan,
        tools: &'s Tools,
        cache: &'s Cache,
        mode: Mode<'s>,
    ) -> StepContext<'s> {
        let Self { compiler, job, folders, context, start, .. } = *self;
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
        }
    }

    /// The source and then each header, in the order of reading. `None` if preprocessing failed.
    fn prerequisites(
        &self,
        plan: &Plan,
        steps: &[StepResult],
    ) -> Result<Option<Vec<Prerequisite>>, Uncached> {
        let path = self.job.call.source().display().to_string();
        let mut listed = vec![Prerequisite { path, is_system: false }];
        for step in plan.of_kind(Kind::Preprocess) {
            let source =
                steps.get(step.index).and_then(|done| done.outcome.outputs.get(&step.outputs[0]));
            let Some(source) = source else { return Ok(None) };
            listed.extend(Markers::read(&source.bytes()?)?.prerequisites);
        }
        let mut seen = HashSet::new();
        listed.retain(|file| seen.insert(file.clone()));
        Ok(Some(listed))
    }
}

/// The steps that count are the runs of cudafe++, cicc and ptxas.
fn count(stats: &mut Stats, kind: Kind, done: &StepResult) {
    let counted = u64::from(matches!(kind, Kind::Cudafe | Kind::Cicc | Kind::Ptxas));
    if done.is_reused {
        stats.steps_reused += counted;
        stats.milliseconds_saved += (done.outcome.seconds * 1000.0) as u64;
    } else {
        stats.steps_run += counted;
    }
}
