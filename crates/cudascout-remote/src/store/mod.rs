//! The storage back ends of a remote cache. A store only moves bytes; the caller verifies
//! everything that it reads.

mod buckets;
mod http_client;
mod objects;
mod reapi;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cudascout_action::Digest;
use cudascout_action::remote::protocol::RemoteBlob;

use self::objects::Objects;
use crate::problem::Problem;
use crate::reapi::Server;
use crate::settings::{Location, Settings};

/// Storage for indexes (a cache key's list of results) and archives (one result's outputs). An
/// index is stored under its key, and an archive under its own digest. A read returns `Ok(None)` if
/// the store has no such file.
#[async_trait]
pub trait Store: Send + Sync {
    async fn read_index(&self, key: Digest) -> Result<Option<Bytes>, Problem>;

    /// Writes the index of `key`. `newest` is the latest archive that it lists, for a server that
    /// deletes the blobs that nothing refers to.
    async fn write_index(
        &self,
        key: Digest,
        index: Bytes,
        newest: RemoteBlob,
    ) -> Result<(), Problem>;

    async fn has_archive(&self, blob: RemoteBlob) -> Result<bool, Problem>;

    async fn read_archive(&self, blob: RemoteBlob) -> Result<Option<Bytes>, Problem>;

    async fn write_archive(&self, blob: RemoteBlob, bytes: Bytes) -> Result<(), Problem>;

    /// Returns this store as a cluster that may run actions, if it speaks the Remote Execution API.
    fn as_cluster(&self) -> Option<&Server> {
        None
    }
}

/// Creates the store for the location in `settings`, without making any request.
pub fn open(settings: &Settings) -> Result<Arc<dyn Store>, Problem> {
    Ok(match &settings.location {
        Location::Folder(path) => Arc::new(Objects::in_folder(path, settings)?),
        Location::Http(url) => Arc::new(Objects::on_server(url, settings)?),
        Location::Bucket(cloud, url) => Arc::new(Objects::in_bucket(*cloud, url, settings)?),
        Location::Grpc(url) => Arc::new(Server::new(url, settings)?),
    })
}
