//! Runs nvcc's original commands once more, with the cache's file names, folder names and module
//! ID. This either explains why the cache's output differs from plain nvcc's, or finds the step
//! that differs.

use std::cell::OnceCell;

use cudascout_action::{Blob, Cache, Outcome, Printed};

use super::Comparison;
use crate::compiler::cached_call::{CachedCall, MODULE_ID, OUTPUT};
use crate::module_id;
use crate::plan::{Kind, Plan, Step};
use crate::rewrites::stable_names;
use crate::steps::{Mode, StepResult};

/// The reason given when an output cannot be compared because it uses `__DATE__` or `__TIME__`.
pub const HAS_TIME: &str = "it contains the date or time of the compile";

pub struct Replay<'a> {
    call: &'a CachedCall<'a>,
    plan: &'a Plan,
    /// The result that the cache gave.
    ours: &'a Outcome,
    /// The results of running nvcc's steps again without the cache. They are run on first use.
    steps: OnceCell<Vec<StepResult>>,
}

impl<'a> Replay<'a> {
    pub(super) fn of(call: &'a CachedCall<'a>, plan: &'a Plan, ours: &'a Outcome) -> Self {
        Self { call, plan, ours, steps: OnceCell::new() }
    }

    pub fn messages(&self) -> Printed {
        let mut printed = Printed { stdout: Vec::new(), stderr: self.plan.warnings.clone() };
        self.steps().iter().for_each(|step_result| printed.append(&step_result.outcome.printed));
        let fixed_names = &self.call.folders.fixed_names;
        fixed_names.with_real_paths(&fixed_names.with_fixed_names(&printed))
    }

    pub(super) fn comparison(&self, has_clock: bool) -> Comparison {
        let (plan, replayed) = (self.plan, self.steps());
        let result = replayed
            .get(plan.result.step)
            .and_then(|step_result| step_result.outcome.outputs.get(&plan.result.output));
        if result.map(Blob::digest) == self.ours.outputs.get(OUTPUT).map(Blob::digest) {
            return if self.output_may_contain_varying_names() {
                Comparison::Same
            } else if has_clock {
                Comparison::Unknown(HAS_TIME.to_owned())
            } else {
                Comparison::Differs(
                    "the output, although running nvcc's steps one by one gives the cache's result"
                        .to_owned(),
                )
            };
        }
        let cached = self.run(&self.call.compiler.cache, Mode::Fast);
        let step = match first_difference(plan, replayed, &cached) {
            step if has_clock && step.is_none_or(|step| step.kind == Kind::Preprocess) => {
                return Comparison::Unknown(HAS_TIME.to_owned());
            }
            Some(step) => step,
            None => return Comparison::Differs("the stored result of the whole call".to_owned()),
        };
        // A step that differs between two replays is nondeterministic, as gcc is with `-flto`.
        let again = first_difference(plan, replayed, &self.run_plainly());
        if again.is_some_and(|again| again.index == step.index) {
            Comparison::Unknown(format!("{} gives a different output on each run", step.title()))
        } else {
            Comparison::Differs(format!("the output of {}", step.title()))
        }
    }

    /// Returns whether plain nvcc's output is expected to differ from the cache's, because it
    /// contains folder names, temporary file names or a per-process module ID.
    fn output_may_contain_varying_names(&self) -> bool {
        let records_names = |step: &Step| match step.kind {
            Kind::HostCompile => step.has_debug_information(),
            kind => kind == Kind::Ptxas && step.has("-g"),
        };
        !self.call.folders.fixed_names.is_empty()
            || self.unique_module_id().is_some()
            || self.plan.steps.iter().any(records_names)
    }

    fn unique_module_id(&self) -> Option<&Blob> {
        let id = self.ours.outputs.get(MODULE_ID);
        id.filter(|id| id.bytes().is_ok_and(|id| module_id::has_process_id(&id)))
    }

    fn steps(&self) -> &[StepResult] {
        self.steps.get_or_init(|| self.run_plainly())
    }

    fn run_plainly(&self) -> Vec<StepResult> {
        self.run(&Cache::none(), Mode::Plain { module_id: self.unique_module_id() })
    }

    fn run(&self, cache: &Cache, mode: Mode<'_>) -> Vec<StepResult> {
        let Ok((plan, tools)) = self.call.with_tools(self.plan) else { return Vec::new() };
        self.call.steps(&plan, &tools, cache, mode).run(&|_| {}).unwrap_or_default()
    }
}

fn first_difference<'a>(
    plan: &'a Plan,
    one: &[StepResult],
    other: &[StepResult],
) -> Option<&'a Step> {
    let outputs = |steps: &[StepResult], step: &Step| {
        let stable = |blob: &Blob| {
            Some(Blob::new(stable_names::with_stable_folder(&blob.bytes().ok()?)).digest())
        };
        let outputs = &steps.get(step.index)?.outcome.outputs;
        Some(Vec::from_iter(step.outputs.iter().map(|name| outputs.get(name).and_then(stable))))
    };
    plan.steps.iter().find(|step| outputs(one, step) != outputs(other, step))
}
