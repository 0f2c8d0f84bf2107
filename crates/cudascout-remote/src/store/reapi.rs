//! A remote cache on a server of Bazel's Remote Execution API.
//!
//! An archive is stored as a blob in the server's content-addressable storage. An index is stored
//! in the action cache, as the output of a placeholder action that stands for the key and is never
//! run.

use async_trait::async_trait;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bytes::Bytes;
use cudascout_action::Digest;
use cudascout_action::remote::protocol::RemoteBlob;

use super::Store;
use crate::index::{MAX_INDEX_SIZE, digest_of};
use crate::problem::Problem;
use crate::reapi::{Messages, Server, from_api, none_if_not_found, to_api};

const INDEX: &str = "index";
const NEWEST_ARCHIVE: &str = "newest-archive";

#[async_trait]
impl Store for Server {
    async fn read_index(&self, key: Digest) -> Result<Option<Bytes>, Problem> {
        let request = api::GetActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(to_api(self.action_for(key, &mut Messages::default()))),
            inline_output_files: vec![INDEX.to_owned()],
            ..Default::default()
        };
        let found = none_if_not_found(self.action_cache().await?.get_action_result(request).await)?;
        let Some(result) = found else { return Ok(None) };
        let index = result.into_inner().output_files.into_iter().find(|file| file.path == INDEX);
        match index.ok_or(Problem::Damaged)? {
            file if !file.contents.is_empty() => Ok(Some(file.contents.into())),
            file => self.download(from_api(file.digest, MAX_INDEX_SIZE)?).await,
        }
    }

    async fn write_index(
        &self,
        key: Digest,
        index: Bytes,
        newest: RemoteBlob,
    ) -> Result<(), Problem> {
        let mut messages = Messages::default();
        let action = self.action_for(key, &mut messages);
        let output = |(path, blob): (&str, RemoteBlob)| api::OutputFile {
            path: path.to_owned(),
            digest: Some(to_api(blob)),
            ..Default::default()
        };
        let output_files =
            [(INDEX, digest_of(&index)), (NEWEST_ARCHIVE, newest)].map(output).into();
        messages.add_bytes(index);
        // The API requires an action to be in the content-addressable storage before its result is
        // stored.
        self.upload_missing(messages.into_sources()).await?;

        let request = api::UpdateActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(to_api(action)),
            action_result: Some(api::ActionResult { output_files, ..Default::default() }),
            ..Default::default()
        };
        self.action_cache().await?.update_action_result(request).await?;
        Ok(())
    }

    async fn has_archive(&self, blob: RemoteBlob) -> Result<bool, Problem> {
        Ok(self.missing_among([blob]).await?.is_empty())
    }

    async fn read_archive(&self, blob: RemoteBlob) -> Result<Option<Bytes>, Problem> {
        self.download(blob).await
    }

    async fn write_archive(&self, blob: RemoteBlob, bytes: Bytes) -> Result<(), Problem> {
        if !self.capabilities().await?.accepts_uploads {
            return Err(Problem::RejectsUploads);
        }
        self.upload(blob, bytes).await
    }

    fn as_cluster(&self) -> Option<&Server> {
        Some(self)
    }
}

impl Server {
    /// Returns the digest of the placeholder action that stands for `key`. The messages that make
    /// up the action are added to `messages`.
    fn action_for(&self, key: Digest, messages: &mut Messages) -> RemoteBlob {
        let command = api::Command {
            arguments: vec!["cudascout-index".to_owned(), key.to_string()],
            output_paths: [INDEX, NEWEST_ARCHIVE].map(str::to_owned).into(),
            ..Default::default()
        };
        let action = api::Action {
            command_digest: Some(to_api(messages.add(&command))),
            input_root_digest: Some(to_api(messages.add(&api::Directory::default()))),
            salt: self.salt(),
            ..Default::default()
        };
        messages.add(&action)
    }
}
