//! Decides which steps run on a remote worker, and runs them there.
//!
//! **Why it is right.** Only cudafe++, cicc and ptxas are sent, which read nothing but their
//! inputs. Each brings its own loader and libraries, and gets none of the user's environment
//! variables. A step runs locally if it can observe anything else about this machine: its current
//! folder, or the modification time of a source. A step that fails remotely runs again locally, so
//! every error that the user sees comes from this machine.

use cudascout_action::{Action, ExecuteError, Outcome, Stderr, Work, WorkerError};
use cudascout_base::{Version, vars};

use super::device::times_that_ptxas_reads;
use super::{PlanRun, any_output, is_complete};
use crate::headers::Markers;
use crate::plan::{Kind, Step};
use crate::uncached::Uncached;

/// The smallest input, in bytes, that is sent to a remote worker. ptxas takes about a tenth of a
/// second for this much PTX, which the worker's latency would outweigh.
const SMALLEST_INPUT: u64 = 16 << 10;
/// From this CUDA release on, cicc is known not to write the modification times of sources into its
/// debug line table.
const NO_TIMES_FROM: [u32; 2] = [12, 4];

impl PlanRun<'_> {
    /// Runs an action on a remote worker if possible, and otherwise locally. Also returns the names
    /// of any undeclared files that it wrote.
    pub(super) fn execute_anywhere(
        &self,
        step: &Step,
        action: &Action<'_>,
        work: &Work<'_>,
    ) -> Result<(Outcome, Vec<String>), ExecuteError> {
        let executor = self.shared.executor;
        if !self.is_fast()
            || !executor.has_workers()
            || !self.can_run_remotely(step, action).unwrap_or(false)
        {
            return executor.execute(action, work);
        }
        let has_failed_remotely = match executor.execute_on_worker(action, work) {
            Ok(outcome) if !any_output(&outcome, |name, bytes| !is_complete(name, bytes))? => {
                return Ok((outcome, Vec::new()));
            }
            Ok(_) | Err(WorkerError::Failed) => true,
            Err(WorkerError::Unavailable) => false,
        };
        let (outcome, extra_files) = executor.execute(action, work)?;
        if has_failed_remotely && outcome.status.success() {
            executor.report_worker_fault();
        }
        Ok((outcome, extra_files))
    }

    fn can_run_remotely(&self, step: &Step, action: &Action<'_>) -> Result<bool, Uncached> {
        let is_for_debugger = step.has("-g") || step.has("--debug_mode");
        // The variables that NVIDIA's programs read name folders on this machine, or select another
        // compiler.
        let has_toolkit_override =
            action.tool.variables.iter().any(|name| step.system.has_var(name));
        // A worker has no terminal, so its messages would lack the colours that the plain
        // compiler's have.
        let compares_colours =
            self.shared.stderr == Stderr::Terminal && step.system.is_on(vars::VERIFY);
        let mut input_size = 0;
        for blob in action.inputs.values() {
            input_size += blob.size()?;
        }
        if is_for_debugger
            || has_toolkit_override
            || compares_colours
            || input_size < SMALLEST_INPUT
        {
            return Ok(false);
        }
        Ok(match step.kind {
            Kind::Cudafe | Kind::Cicc if step.writes_binary_ir() || step.has("-show-src") => false,
            Kind::Cudafe | Kind::Cicc if step.has_debug_information() => {
                self.shared.plan.release() >= Some(Version::new(&NO_TIMES_FROM))
                    && has_only_absolute_paths(action)?
            }
            Kind::Cudafe | Kind::Cicc => true,
            Kind::Ptxas => times_that_ptxas_reads(action)?.is_empty(),
            _ => false,
        })
    }
}

/// Returns whether all the paths in an action's preprocessed source are absolute. In a debug line
/// table, cicc resolves a relative path against its current folder, which differs on a remote
/// worker.
fn has_only_absolute_paths(action: &Action<'_>) -> Result<bool, Uncached> {
    for (_, source) in action.inputs.iter().filter(|(name, _)| name.ends_with(".ii")) {
        if !Markers::read(&source.bytes()?)?.named.iter().all(|path| path.starts_with('/')) {
            return Ok(false);
        }
    }
    Ok(true)
}
