//! Downloading and uploading whole cached results, on any kind of remote store.

use std::path::Path;
use std::time::Duration;

use cudascout_action::remote::frames;
use cudascout_action::remote::protocol::{MAX_RESULT_SIZE, RemoteBlob, Traffic, UploadHeader};
use cudascout_action::{CacheFolder, Digest};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::health::{Health, Service, with_time_limit};
use crate::index::{self, Index, Row};
use crate::problem::Problem;

/// The limit on concurrent downloads from the remote cache. More would only split the bandwidth,
/// and each would run into its time limit.
const READS_AT_ONCE: usize = 32;
const UPLOADS_AT_ONCE: usize = 8;
/// The cap on the time allowed for a transfer, however large or expensive the result is.
const LONGEST_TRANSFER: Duration = Duration::from_secs(600);
/// An upload that is slower than this is abandoned, because `cudascout run` waits for the uploads
/// at the end of a build.
const MIN_BYTES_PER_SECOND: u64 = 50_000;
/// The time that every upload is allowed, on top of the time for its size.
const BASE_UPLOAD_TIME: Duration = Duration::from_secs(10);

/// Downloads and uploads whole compile results, on any kind of remote store.
pub struct Results {
    pub health: Health,
    reads: Semaphore,
    uploads: Semaphore,
}

impl Results {
    pub fn new(health: Health) -> Self {
        Self {
            health,
            reads: Semaphore::new(READS_AT_ONCE),
            uploads: Semaphore::new(UPLOADS_AT_ONCE),
        }
    }

    /// Returns the entries of a key, newest first. The list is empty if the remote is unavailable.
    pub async fn entries(&self, key: Digest) -> Vec<Row> {
        let _permit = self.reads.acquire().await;
        let index = self.health.attempt(Service::Read, Duration::ZERO, self.read_index(key)).await;
        index.map(|index| index.rows).unwrap_or_default()
    }

    /// Downloads an archive, and returns the blobs in it. Returns `None` if it is missing, the
    /// download fails, or downloading takes longer than compiling did (`time_to_make`) plus the
    /// limit for a short request.
    pub async fn download(&self, blob: RemoteBlob, time_to_make: Duration) -> Option<Vec<Vec<u8>>> {
        let _permit = self.reads.acquire().await;
        let download = async {
            if blob.size > MAX_RESULT_SIZE {
                return Err(Problem::Damaged);
            }
            // An archive that has been evicted is an ordinary miss.
            let Some(bytes) = self.health.store.read_archive(blob).await? else { return Ok(None) };
            self.health.count(Traffic { bytes_read: bytes.len() as u64, ..Traffic::default() });
            block_in_place(|| index::open_archive(&bytes, blob)).map(Some)
        };
        self.health.attempt(Service::Read, time_to_make.min(LONGEST_TRANSFER), download).await?
    }

    /// Uploads a result. `spooled` is a temporary file with the parts of the upload request,
    /// encoded as [`frames`].
    pub async fn upload(&self, upload: UploadHeader, spooled: &Path) {
        let _permit = self.uploads.acquire().await;
        let write = self.write(&upload, spooled);
        if self.health.attempt(Service::Write, LONGEST_TRANSFER, write).await.is_none() {
            self.health.count(Traffic { lost_uploads: 1, ..Traffic::default() });
        }
    }

    /// Uploads a result's archive, and then adds it to the key's index. In that order, no index
    /// refers to an archive that is not there yet. A local hit is skipped if the remote already has
    /// it.
    async fn write(&self, upload: &UploadHeader, spooled: &Path) -> Result<(), Problem> {
        let (store, &UploadHeader { key, facts, .. }) = (&self.health.store, upload);
        if upload.kept_in.is_some()
            && let Some(row) =
                self.read_index_for_update(key).await?.rows.iter().find(|row| row.facts == facts)
            && store.has_archive(row.archive).await?
        {
            return Ok(());
        }
        let (entry, archive) = block_in_place(|| entry_and_archive(upload, spooled))?;
        let blob = index::digest_of(&archive);
        let time_limit = BASE_UPLOAD_TIME + Duration::from_secs(blob.size / MIN_BYTES_PER_SECOND);
        with_time_limit(time_limit, store.write_archive(blob, archive.into())).await?;

        let mut index = self.read_index_for_update(key).await?;
        index.add(Row { facts, archive: blob, entry });
        let index = block_in_place(|| index.encode())?;
        let bytes_written = blob.size + index.len() as u64;
        store.write_index(key, index.into(), blob).await?;
        self.health.count(Traffic { bytes_written, ..Traffic::default() });
        Ok(())
    }

    async fn read_index(&self, key: Digest) -> Result<Index, Problem> {
        let Some(bytes) = self.health.store.read_index(key).await? else {
            return Ok(Index::empty(key));
        };
        self.health.count(Traffic { bytes_read: bytes.len() as u64, ..Traffic::default() });
        block_in_place(|| Index::decode(&bytes, key))
    }

    /// Reads the index of `key` in order to update it. A damaged index is replaced by an empty one.
    async fn read_index_for_update(&self, key: Digest) -> Result<Index, Problem> {
        match self.read_index(key).await {
            Err(Problem::Damaged) => Ok(Index::empty(key)),
            other => other,
        }
    }
}

/// Returns a result's encoded entry and its compressed archive. The blobs come from the `spooled`
/// file or, for a local hit, from the local cache.
fn entry_and_archive(upload: &UploadHeader, spooled: &Path) -> Result<(Vec<u8>, Vec<u8>), Problem> {
    let mut parts = frames::read(&mut std::fs::File::open(spooled)?, u64::MAX)?.into_iter();
    let entry = parts.next().unwrap_or_default();
    let blobs = match &upload.kept_in {
        Some((folder, digests)) => {
            digests.iter().map(|digest| CacheFolder::read_blob(folder, *digest)).collect()
        }
        None => Some(Vec::from_iter(parts)),
    };
    let blobs = blobs.ok_or(Problem::Local(
        "a result was evicted from the local cache before its upload".to_owned(),
    ))?;
    Ok((entry, index::compress(&Vec::from_iter(blobs.iter().map(Vec::as_slice)))?))
}
