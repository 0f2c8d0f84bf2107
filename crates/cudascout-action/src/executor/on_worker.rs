//! Running an action on a remote worker. While we wait for it, the action takes up no local core
//! and no place in the memory queue, and its inputs are kept on disk.

use super::Executor;
use crate::action::Action;
use crate::interrupt;
use crate::outcome::{Outcome, Printed};
use crate::remote::protocol::{Answer, Fault, LocalFile, RemoteAction, Request};
use crate::scheduler::Work;

/// Why a remote worker returned no result for an action, such as a run of ptxas. The action can
/// still be run locally.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkerError {
    /// Remote execution is off or failing, or this action cannot be sent to a worker.
    Unavailable,
    /// The action failed on the worker. The cause may be an ordinary error in the source file.
    Failed,
}

impl Executor {
    /// Returns whether the user has enabled remote execution.
    pub fn has_workers(&self) -> bool {
        self.workers.is_some()
    }

    /// Runs an action on a remote worker. It always runs in its own folder there, so
    /// [`Action::working_folder`] is ignored.
    pub fn execute_on_worker(
        &self,
        action: &Action<'_>,
        work: &Work<'_>,
    ) -> Result<Outcome, WorkerError> {
        let (Some(remote), Some(package)) = (&self.workers, &action.tool.package) else {
            return Err(WorkerError::Unavailable);
        };
        let action_folder =
            self.folder_with_inputs(action).map_err(|_| WorkerError::Unavailable)?;
        let folder = action_folder.path();
        let inputs = action.inputs.iter().map(|(name, blob)| LocalFile {
            name: name.clone(),
            path: folder.join(name),
            digest: blob.digest(),
        });
        let args = action.args.iter().map(|arg| arg.with_folder(""));
        let request = Request::Execute(RemoteAction {
            command: package.command.iter().cloned().chain(args).collect(),
            variables: package.variables.clone(),
            tool: package.files.clone(),
            inputs: inputs.collect(),
            outputs: action.outputs.clone(),
            output_folder: folder.to_owned(),
        });

        let (answer, parts) = remote.ask(&request, &[], &|| work.should_stop());
        match (answer, <[_; 2]>::try_from(parts)) {
            (Answer::Executed { seconds }, Ok([stdout, stderr])) => Ok(Outcome {
                printed: Printed { stdout, stderr },
                outputs: self.take_outputs(action, folder).map_err(|_| WorkerError::Failed)?,
                seconds,
                is_remote: true,
                ..Outcome::default()
            }),
            (Answer::Failed, _) => Err(WorkerError::Failed),
            _ => Err(WorkerError::Unavailable),
        }
    }

    /// Reports that an action failed on a worker, but then succeeded locally. After a few such
    /// reports, remote execution is paused for a while.
    pub fn report_worker_fault(&self) {
        if let Some(remote) = &self.workers {
            remote.ask(&Request::ReportFault(Fault::FailedOnWorker), &[], &interrupt::is_pending);
        }
    }
}
