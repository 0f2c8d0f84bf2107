//! A remote cache in a folder, on an HTTP server or in a bucket, through the `object_store` crate.
//!
//! An index is at `FORMAT/ac/KEY` and an archive at `FORMAT/cas/DIGEST`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cudascout_action::Digest;
use cudascout_action::remote::protocol::RemoteBlob;
use cudascout_base::files;
use futures_util::TryStreamExt;
use object_store::client::HttpError;
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use url::Url;

use super::http_client::Connector;
use super::{Store, buckets};
use crate::index::{FORMAT, MAX_INDEX_SIZE};
use crate::problem::{Problem, causes, root_cause};
use crate::settings::{Cloud, Settings};

pub struct Objects {
    store: Box<dyn ObjectStore>,
    prefix: Path,
    /// A string that is hashed into each index's file name, to separate the caches of different URL
    /// prefixes.
    salt: String,
    /// For a store in a folder: the folder's path, and whether we may create it.
    folder: Option<(PathBuf, bool)>,
}

impl Objects {
    fn new(store: Box<dyn ObjectStore>, prefix: Path) -> Self {
        Self { store, prefix, salt: String::new(), folder: None }
    }

    /// Creates a store in a folder. Whether the folder exists is checked later, under a time limit,
    /// since the disk may be stalled.
    pub fn in_folder(folder: &std::path::Path, settings: &Settings) -> Result<Self, Problem> {
        // `object_store` rejects paths with `..`. Because of symlinks, only the file system can
        // resolve it.
        let folder = &match folder.ancestors().find(|start| start.ends_with("..")) {
            Some(start) => {
                files::real_or_same(start).join(folder.strip_prefix(start).unwrap_or(folder))
            }
            None => folder.to_owned(),
        };
        let prefix = Path::from_absolute_path(folder).map_err(object_store::Error::from)?;
        let folder = Some((folder.to_owned(), settings.writes));
        Ok(Self { folder, ..Self::new(Box::new(LocalFileSystem::new()), prefix) })
    }

    pub fn on_server(url: &Url, settings: &Settings) -> Result<Self, Problem> {
        let builder = HttpBuilder::new().with_url(url.as_str().trim_end_matches('/'));
        let store = builder.with_http_connector(Connector::new(settings)?).with_retry(retries());
        // Some servers ignore the URL's path. Salt the names with it, so that a new prefix starts
        // with no results on those servers too.
        let salt = url.path().trim_matches('/').to_owned();
        Ok(Self { salt, ..Self::new(Box::new(store.build()?), Path::default()) })
    }

    pub fn in_bucket(cloud: Cloud, url: &Url, settings: &Settings) -> Result<Self, Problem> {
        let bucket = url.host_str().unwrap_or_default();
        let store =
            buckets::open(cloud, bucket, Connector::new(settings)?, retries(), &settings.system)?;
        let prefix = Path::from_url_path(url.path()).map_err(object_store::Error::from)?;
        Ok(Self::new(store, prefix))
    }

    /// Fails if the store's folder does not exist, so that this is not mistaken for a cache miss. A
    /// writer creates the folder but not its parents, which may be a disk that is not mounted.
    async fn check_folder(&self) -> Result<(), Problem> {
        let Some((folder, may_create)) = &self.folder else { return Ok(()) };
        if *may_create {
            _ = tokio::fs::create_dir(folder).await;
        }
        tokio::fs::metadata(folder)
            .await
            .map(drop)
            .map_err(|error| Problem::Unreachable(error.to_string()))
    }

    fn index_path(&self, key: Digest) -> Path {
        let key = Digest::of(format!("{} {key}", self.salt));
        Path::from_iter(self.prefix.parts().chain([
            FORMAT.into(),
            "ac".into(),
            key.to_string().into(),
        ]))
    }

    fn archive_path(&self, blob: RemoteBlob) -> Path {
        let digest = blob.digest.to_string();
        Path::from_iter(self.prefix.parts().chain([FORMAT.into(), "cas".into(), digest.into()]))
    }

    /// Downloads a file, or returns `None` if it is missing. A file of more than `limit` bytes
    /// counts as damaged.
    async fn read(&self, path: &Path, limit: u64) -> Result<Option<Bytes>, Problem> {
        let Some(found) = none_if_not_found(self.store.get(path).await)? else { return Ok(None) };
        let (mut chunks, mut bytes) = (found.into_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > limit {
                return Err(Problem::Damaged);
            }
        }
        Ok(Some(bytes.into()))
    }

    async fn write(&self, path: &Path, bytes: Bytes) -> Result<(), Problem> {
        self.check_folder().await?;
        self.store.put(path, bytes.into()).await?;
        Ok(())
    }
}

#[async_trait]
impl Store for Objects {
    async fn read_index(&self, key: Digest) -> Result<Option<Bytes>, Problem> {
        self.check_folder().await?;
        self.read(&self.index_path(key), MAX_INDEX_SIZE).await
    }

    async fn write_index(&self, key: Digest, index: Bytes, _: RemoteBlob) -> Result<(), Problem> {
        self.write(&self.index_path(key), index).await
    }

    async fn has_archive(&self, blob: RemoteBlob) -> Result<bool, Problem> {
        let found = none_if_not_found(self.store.head(&self.archive_path(blob)).await)?;
        Ok(found.is_some_and(|file| file.size == blob.size))
    }

    async fn read_archive(&self, blob: RemoteBlob) -> Result<Option<Bytes>, Problem> {
        self.read(&self.archive_path(blob), blob.size).await
    }

    async fn write_archive(&self, blob: RemoteBlob, bytes: Bytes) -> Result<(), Problem> {
        self.write(&self.archive_path(blob), bytes).await
    }
}

/// Returns the retry policy: enough for a dropped connection or a busy server, but no more, since a
/// compile is waiting.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() }
}

fn none_if_not_found<T>(result: object_store::Result<T>) -> Result<Option<T>, Problem> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl From<object_store::Error> for Problem {
    fn from(error: object_store::Error) -> Self {
        if let Some(problem) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return problem.clone();
        }
        let kind = causes(&error).find_map(|cause| cause.downcast_ref()).map(io::Error::kind);
        match kind {
            _ if causes(&error).any(|cause| cause.is::<HttpError>()) => {
                Self::Unreachable(root_cause(&error))
            }
            Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem) => {
                Self::Unauthorised
            }
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => Self::Full,
            _ => Self::Refused(root_cause(&error)),
        }
    }
}
