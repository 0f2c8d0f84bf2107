//! Runs the preprocessor, once for the host and once for each virtual architecture.

use std::sync::atomic::Ordering;

use cudascout_action::{Action, Arg, Fact, Outcome};

use super::{PlanRun, StepContext, StepResult};
use crate::headers::executed::{self, PRINT_INCLUDES};
use crate::plan::Step;
use crate::rewrites::arch_list;
use crate::rewrites::fixed_names::twins;
use crate::uncached::Uncached;

impl<'a> PlanRun<'a> {
    pub(super) fn preprocess(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let step_result = self.preprocess_with_fewest_flags(step)?;
        // The fixed folder names may be the cause: `#include __FILE__` cannot find
        // `/cudascout/project/k.cu`.
        if !step_result.outcome.status.success() && !self.shared.folders.fixed_names.is_empty() {
            return Err(Uncached::PreprocessingFails);
        }
        Ok(step_result)
    }

    fn preprocess_with_fewest_flags(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let StepContext { call, context, folders, .. } = self.shared;
        let mut action = self.action(step, Default::default());
        // With the source's checksum in the key, the results for its different versions do not
        // evict each other.
        let source = context.digests.of(call.source())?;
        action.extra_key =
            action.extra_key.with("the source", [source]).extended_with(&folders.key());
        let run = |action: &Action<'_>| {
            self.run_cached(step, (action, &action.key()), |outcome| {
                self.facts_of_source(step, outcome).map(Some)
            })
        };

        if let Some(rewritten) = arch_list::without_list(&action)
            && self.is_fast()
        {
            match run(&rewritten) {
                Ok(step_result) if arch_list::is_usable(&step_result.outcome) => {
                    return Ok(step_result);
                }
                // The other architectures most likely need the list too, so their runs are stopped.
                Ok(_) => self.needs_arch_list.store(true, Ordering::Relaxed),
                Err(Uncached::Stopped) => {}
                Err(reason) => return Err(reason),
            }
        }
        run(&action)
    }

    /// Preprocesses again if the `first` run read two identical `#pragma once` headers that
    /// `--portable` treats as one file.
    pub(super) fn with_twins_merged(
        &self,
        step: &Step,
        action: &Action<'_>,
        first: Outcome,
    ) -> Result<Outcome, Uncached> {
        let name = &step.outputs[0];
        let links = self.source_facts().twins().links_for(&first.outputs[name].bytes()?)?;
        if links.is_empty() {
            return Ok(first);
        }
        let (folder, mut action) = (self.shared.executor.new_folder()?, action.clone());
        action.args.insert(0, Arg::Text(twins::place_links(&links, folder.path())?));
        let second = self.execute(step, &action)?;
        match second.outputs.get(name) {
            Some(source) if !twins::is_usable(&source.bytes()?, folder.path()) => Ok(first),
            _ => Ok(second),
        }
    }

    fn facts_of_source(&self, step: &Step, outcome: &Outcome) -> Result<Vec<Fact>, Uncached> {
        let preprocessed = outcome.outputs[&step.outputs[0]].bytes()?;
        let path = self.shared.call.source().to_str().ok_or(Uncached::Characters)?;
        let executed = step.has(PRINT_INCLUDES).then(|| executed::includes(&preprocessed, path));
        self.source_facts().of_source(path, &preprocessed, executed.as_deref())
    }
}
