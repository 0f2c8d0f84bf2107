//! Uploading to and downloading from a cluster's content-addressable storage.
//!
//! Every blob goes through the ByteStream service, which all servers implement and which has no
//! size limit. Small blobs share one connection, so the batch API would save nothing.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use bytes::Bytes;
use cudascout_action::remote::protocol::RemoteBlob;
use futures_util::future::try_join_all;
use futures_util::stream;
use tokio::sync::Semaphore;

use self::api::content_addressable_storage_client::ContentAddressableStorageClient;
use super::{LARGEST_RESPONSE, Server, from_api, none_if_not_found, to_api};
use crate::index::digest_of;
use crate::problem::Problem;

/// The size of each uploaded chunk, well below gRPC's default limit of 4 MiB for a message.
const CHUNK_SIZE: usize = 256 << 10;
/// How many files are transferred at once. It is small, because each file is held in memory
/// meanwhile.
const FILES_AT_ONCE: usize = 8;

/// Where to get the contents of a blob that may have to be uploaded.
pub enum Source {
    Memory(Bytes),
    File(PathBuf),
}

/// Coordinates uploads, so that two actions that need the same compiler do not both upload it.
pub struct Uploads {
    /// When each blob was last uploaded. A blob's inner lock is held during its upload.
    finished: Mutex<HashMap<RemoteBlob, Arc<tokio::sync::Mutex<Option<Instant>>>>>,
    /// Limits how many files are in memory at once, for both uploads and the downloads of workers'
    /// outputs.
    pub(super) files: Semaphore,
}

impl Default for Uploads {
    fn default() -> Self {
        Self { finished: Mutex::default(), files: Semaphore::new(FILES_AT_ONCE) }
    }
}

impl Server {
    /// Downloads a blob, and verifies its digest and size. Returns `None` if the server does not
    /// have it.
    pub async fn download(&self, blob: RemoteBlob) -> Result<Option<Bytes>, Problem> {
        let mut bytes = Vec::new();
        // Do not request the empty blob, which a server need not store.
        if blob.size > 0 {
            let request =
                ReadRequest { resource_name: self.resource_name("", blob), ..Default::default() };
            let client = ByteStreamClient::new(self.connection.clone());
            let started = client.max_decoding_message_size(LARGEST_RESPONSE).read(request).await;
            let Some(mut chunks) = none_if_not_found(started)? else { return Ok(None) };
            while bytes.len() as u64 <= blob.size {
                match none_if_not_found(chunks.get_mut().message().await)? {
                    Some(Some(chunk)) => {
                        set_to_now(&self.last_transfer);
                        bytes.extend(chunk.data);
                    }
                    Some(None) => break,
                    None => return Ok(None),
                }
            }
        }
        if digest_of(&bytes) == blob { Ok(Some(bytes.into())) } else { Err(Problem::Damaged) }
    }

    pub async fn upload(&self, blob: RemoteBlob, bytes: Bytes) -> Result<(), Problem> {
        let resource_name = self.resource_name(&format!("uploads/{}/", uuid::Uuid::new_v4()), blob);
        let last_transfer = self.last_transfer.clone();
        // The stream is polled for a chunk only once the server has room for it, so each poll shows
        // that the upload is making progress.
        let requests = (0..bytes.len()).step_by(CHUNK_SIZE).map(move |start| {
            set_to_now(&last_transfer);
            let end = bytes.len().min(start + CHUNK_SIZE);
            WriteRequest {
                resource_name: resource_name.clone(),
                write_offset: start as i64,
                finish_write: end == bytes.len(),
                data: bytes[start..end].to_vec(),
            }
        });
        ByteStreamClient::new(self.connection.clone()).write(stream::iter(requests)).await?;
        Ok(())
    }

    /// Returns when a chunk of any blob was last sent or received.
    pub fn last_transfer(&self) -> Option<Instant> {
        *self.last_transfer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns those of `blobs` that the server does not have.
    pub async fn missing_among(
        &self,
        blobs: impl IntoIterator<Item = RemoteBlob>,
    ) -> Result<HashSet<RemoteBlob>, Problem> {
        let request = api::FindMissingBlobsRequest {
            instance_name: self.instance.clone(),
            blob_digests: blobs.into_iter().filter(|blob| blob.size > 0).map(to_api).collect(),
            ..Default::default()
        };
        let mut client = ContentAddressableStorageClient::new(self.connection.clone());
        let missing = client.find_missing_blobs(request).await?.into_inner().missing_blob_digests;
        missing.into_iter().map(|blob| from_api(Some(blob), u64::MAX)).collect()
    }

    /// Uploads the blobs that the server lacks, and returns the number of bytes uploaded.
    pub async fn upload_missing(
        &self,
        mut blobs: Vec<(RemoteBlob, Source)>,
    ) -> Result<u64, Problem> {
        let checked_at = Instant::now();
        let missing =
            self.missing_among(Vec::from_iter(blobs.iter().map(|(blob, _)| *blob))).await?;
        blobs.retain(|(blob, _)| blob.size > 0 && missing.contains(blob));
        let uploads =
            blobs.into_iter().map(|(blob, source)| self.upload_once(blob, source, checked_at));
        Ok(try_join_all(uploads).await?.into_iter().sum())
    }

    /// Uploads a blob that the server lacked at the time `checked_at`, unless another action has
    /// uploaded it since. Returns the number of bytes uploaded.
    async fn upload_once(
        &self,
        blob: RemoteBlob,
        source: Source,
        checked_at: Instant,
    ) -> Result<u64, Problem> {
        let finished = {
            let mut all = self.uploads.finished.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(blob).or_default().clone()
        };
        let mut finished = finished.lock().await;
        if finished.is_some_and(|moment| moment >= checked_at) {
            return Ok(0);
        }
        match source {
            Source::Memory(bytes) => self.upload(blob, bytes).await?,
            Source::File(path) => {
                let _permit = self.uploads.files.acquire().await;
                self.upload(blob, tokio::fs::read(path).await?.into()).await?;
            }
        }
        *finished = Some(Instant::now());
        Ok(blob.size)
    }

    fn resource_name(&self, upload: &str, blob: RemoteBlob) -> String {
        let path = format!("{}/{upload}blobs/{}/{}", self.instance, blob.digest, blob.size);
        path.trim_start_matches('/').to_owned()
    }
}

fn set_to_now(moment: &Mutex<Option<Instant>>) {
    *moment.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
}
