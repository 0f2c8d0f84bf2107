//! Running one action on a cluster's workers, through the Remote Execution API.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::{Operation, operation};
use bazel_remote_apis::google::protobuf::Timestamp;
use cudascout_action::remote::protocol::{
    LocalFile, MAX_RESULT_SIZE, RemoteAction, RemoteBlob, TOOL_FOLDER, Traffic,
};
use futures_util::future::try_join_all;
use prost::Message;
use tonic::Streaming;

use self::api::execution_client::ExecutionClient;
use self::api::execution_stage::Value as Stage;
use super::blobs::Source;
use super::{LARGEST_RESPONSE, Messages, Server, from_api, to_api};
use crate::problem::Problem;

/// Queued actions are abandoned if none of our actions has been on a worker for this long. Either
/// no worker matches their platform, or all are busy.
const LONGEST_QUEUE_WAIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// If a server's stream of status updates for an action ends sooner than this, it is not reopened.
const SHORTEST_STREAM: Duration = Duration::from_secs(1);
/// The cap on the duration that a worker may report. No step takes a day, and adding up larger
/// values could overflow.
const MAX_SECONDS: f64 = 24.0 * 3600.0;

/// The result of an action that succeeded. Its output files are already in the local output folder.
pub struct Executed {
    /// Standard output and standard error.
    pub printed: [Vec<u8>; 2],
    pub seconds: f64,
}

/// When any of our actions was last known to be running on a worker.
#[derive(Default)]
pub struct Progress(Mutex<Option<Instant>>);

/// How the server's stream of status updates for an action ended.
enum StreamEnd {
    Done(Box<api::ExecuteResponse>),
    /// The stream broke off before the action was done.
    Broken(Problem),
}

/// An action that has been submitted, and has no result yet.
struct PendingAction {
    /// The server's name for the operation, which is needed to reconnect to it.
    name: String,
    since: Instant,
    stage: Stage,
}

impl Server {
    /// Runs an action on a worker, and downloads its outputs. Returns `None` if the tool exited
    /// with an error. `count` is called with the bytes that are transferred.
    pub async fn execute(
        &self,
        action: &RemoteAction,
        count: &(dyn Fn(Traffic) + Sync),
    ) -> Result<Option<Executed>, Problem> {
        if !self.capabilities().await?.has_workers {
            return Err(Problem::HasNoWorkers);
        }
        let (action_digest, blobs) = self.encode(action)?;
        count(Traffic { bytes_written: self.upload_missing(blobs).await?, ..Traffic::default() });

        let started = Instant::now();
        let response = self.run(action_digest).await?;
        // An error status is a failure of the cluster, such as a crashed worker or an evicted
        // input, and not of the tool.
        if let Some(status) = response.status.filter(|status| status.code != 0) {
            return Err(tonic::Status::new(status.code.into(), status.message).into());
        }
        let result = response.result.ok_or(Problem::Damaged)?;
        if result.exit_code != 0 {
            return Ok(None);
        }

        let fetch = async |inline: &[u8], digest: &Option<api::Digest>| {
            let bytes = self.contents(inline, digest.clone()).await?;
            count(Traffic { bytes_read: bytes.len() as u64, ..Traffic::default() });
            Ok::<_, Problem>(bytes)
        };
        // Write only the outputs that the action declares, whatever else the server lists.
        let outputs = action.outputs.iter().map(async |name| {
            let file = result.output_files.iter().find(|file| file.path == *name);
            let file = file.filter(|file| file.digest.is_some()).ok_or(Problem::FailedOnWorker)?;
            let _permit = self.uploads.files.acquire().await;
            let bytes = fetch(&file.contents, &file.digest).await?;
            Ok::<_, Problem>(tokio::fs::write(action.output_folder.join(name), bytes).await?)
        });
        let (_, stdout, stderr) = tokio::try_join!(
            try_join_all(outputs),
            fetch(&result.stdout_raw, &result.stdout_digest),
            fetch(&result.stderr_raw, &result.stderr_digest),
        )?;
        let seconds = seconds_on_worker(&result).unwrap_or(started.elapsed().as_secs_f64());
        Ok(Some(Executed { printed: [stdout, stderr], seconds }))
    }

    /// Encodes an action as API messages. Returns the action's digest, and every blob that the
    /// server needs to run it.
    fn encode(
        &self,
        action: &RemoteAction,
    ) -> Result<(RemoteBlob, Vec<(RemoteBlob, Source)>), Problem> {
        let (mut messages, mut blobs) = (Messages::default(), Vec::new());
        let tool = api::Directory {
            files: file_nodes(&action.tool, true, &mut blobs)?,
            ..Default::default()
        };
        let tool = api::DirectoryNode {
            name: TOOL_FOLDER.to_owned(),
            digest: Some(to_api(messages.add(&tool))),
        };
        let root = api::Directory {
            files: file_nodes(&action.inputs, false, &mut blobs)?,
            directories: vec![tool],
            ..Default::default()
        };

        // The API requires both lists to be sorted.
        let (mut variables, mut outputs) = (action.variables.clone(), action.outputs.clone());
        variables.sort();
        outputs.sort();
        let variable = |(name, value)| api::command::EnvironmentVariable { name, value };
        #[expect(
            deprecated,
            reason = "servers before version 2.2 of the API read only the old fields"
        )]
        let command = api::Command {
            arguments: action.command.clone(),
            environment_variables: variables.into_iter().map(variable).collect(),
            output_files: outputs.clone(),
            output_paths: outputs,
            platform: Some(self.platform.clone()),
            ..Default::default()
        };
        let action = api::Action {
            command_digest: Some(to_api(messages.add(&command))),
            input_root_digest: Some(to_api(messages.add(&root))),
            salt: self.salt(),
            platform: Some(self.platform.clone()),
            ..Default::default()
        };
        let action_digest = messages.add(&action);
        blobs.extend(messages.into_sources());
        Ok((action_digest, blobs))
    }

    /// Submits an action whose blobs are uploaded, and waits for the server's response.
    async fn run(&self, action: RemoteBlob) -> Result<api::ExecuteResponse, Problem> {
        let mut client = ExecutionClient::new(self.connection.clone())
            .max_decoding_message_size(LARGEST_RESPONSE);
        let request = api::ExecuteRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(to_api(action)),
            ..Default::default()
        };
        let mut updates = client.execute(request).await?.into_inner();
        let mut pending =
            PendingAction { name: String::new(), since: Instant::now(), stage: Stage::Unknown };
        loop {
            let opened = Instant::now();
            let cause = match self.follow(&mut updates, &mut pending).await? {
                StreamEnd::Done(response) => return Ok(*response),
                StreamEnd::Broken(cause) => cause,
            };
            // A proxy may close the stream of a long action, so reconnect. A stream that closed
            // almost at once is not worth reopening.
            if pending.name.is_empty() || opened.elapsed() < SHORTEST_STREAM {
                return Err(cause);
            }
            let request = api::WaitExecutionRequest { name: pending.name.clone() };
            updates = client.wait_execution(request).await?.into_inner();
        }
    }

    /// Reads an action's status updates until the action is done, or the stream ends.
    async fn follow(
        &self,
        updates: &mut Streaming<Operation>,
        pending: &mut PendingAction,
    ) -> Result<StreamEnd, Problem> {
        loop {
            self.progress.check(pending)?;
            let update = match tokio::time::timeout(POLL_INTERVAL, updates.message()).await {
                Err(_timed_out) => continue,
                Ok(Ok(Some(update))) => update,
                Ok(Err(status)) => return Ok(StreamEnd::Broken(status.into())),
                Ok(Ok(None)) => {
                    return Ok(StreamEnd::Broken(Problem::Unreachable(
                        "the status updates of a step ended early".into(),
                    )));
                }
            };
            let result = if update.done { update.result } else { None };
            match result {
                Some(operation::Result::Response(response)) => {
                    self.progress.record();
                    let response = api::ExecuteResponse::decode(&*response.value);
                    return response
                        .map(|response| StreamEnd::Done(response.into()))
                        .map_err(|_| Problem::Damaged);
                }
                Some(operation::Result::Error(status)) => {
                    return Err(tonic::Status::new(status.code.into(), status.message).into());
                }
                None => {
                    let metadata = update.metadata.unwrap_or_default().value;
                    pending.stage = api::ExecuteOperationMetadata::decode(&*metadata)
                        .unwrap_or_default()
                        .stage();
                    pending.name = update.name;
                }
            }
        }
    }

    /// Returns the contents of an output file, standard output or standard error. They are
    /// downloaded, unless the server has inlined them in the result.
    async fn contents(
        &self,
        inline: &[u8],
        digest: Option<api::Digest>,
    ) -> Result<Vec<u8>, Problem> {
        if digest.is_none() {
            return Ok(inline.to_vec());
        }
        let blob = from_api(digest, MAX_RESULT_SIZE)?;
        if crate::index::digest_of(inline) == blob {
            return Ok(inline.to_vec());
        }
        Ok(self.download(blob).await?.ok_or(Problem::Damaged)?.into())
    }
}

impl Progress {
    fn record(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    /// Fails if the action is queued, and none of our actions has run for [`LONGEST_QUEUE_WAIT`].
    /// An action may stay queued for as long as others of ours are running.
    fn check(&self, pending: &PendingAction) -> Result<(), Problem> {
        if pending.stage == Stage::Executing {
            self.record();
        }
        let last = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stalled_for = last.unwrap_or(pending.since).max(pending.since).elapsed();
        if pending.stage == Stage::Queued && stalled_for > LONGEST_QUEUE_WAIT {
            return Err(Problem::NoWorkerIsFree);
        }
        Ok(())
    }
}

/// Returns the API's nodes for the files of one directory, sorted by name. Each file is also added
/// to `blobs`, for upload.
fn file_nodes(
    files: &[LocalFile],
    is_executable: bool,
    blobs: &mut Vec<(RemoteBlob, Source)>,
) -> Result<Vec<api::FileNode>, Problem> {
    let mut nodes = Vec::new();
    for LocalFile { name, path, digest } in files {
        let blob = RemoteBlob { digest: *digest, size: path.metadata()?.len() };
        blobs.push((blob, Source::File(path.clone())));
        let digest = Some(to_api(blob));
        nodes.push(api::FileNode {
            name: name.clone(),
            digest,
            is_executable,
            ..Default::default()
        });
    }
    nodes.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(nodes)
}

fn seconds_on_worker(result: &api::ActionResult) -> Option<f64> {
    let times = result.execution_metadata.as_ref()?;
    let seconds = |time: Timestamp| time.seconds as f64 + f64::from(time.nanos) / 1e9;
    let (start, end) = (times.execution_start_timestamp?, times.execution_completed_timestamp?);
    Some((seconds(end) - seconds(start)).clamp(0.0, MAX_SECONDS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queued_action_is_given_up_only_when_no_other_has_run_for_long() {
        let long_ago = Instant::now() - 2 * LONGEST_QUEUE_WAIT;
        let pending = |stage| PendingAction { name: String::new(), since: long_ago, stage };
        let progress = Progress::default();
        assert_eq!(progress.check(&pending(Stage::Queued)), Err(Problem::NoWorkerIsFree));
        // If the server reports no stages, the action may well be running.
        assert_eq!(progress.check(&pending(Stage::Unknown)), Ok(()));
        assert_eq!(progress.check(&pending(Stage::Executing)), Ok(()));
        assert_eq!(progress.check(&pending(Stage::Queued)), Ok(()));
    }
}
