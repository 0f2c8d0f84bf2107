//! Encoding the messages of the Remote Execution API, which refers to a message, such as a command
//! or a directory, by the digest of its encoding.

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bytes::Bytes;
use cudascout_action::remote::protocol::RemoteBlob;
use prost::Message;

use super::blobs::Source;
use crate::index::digest_of;
use crate::problem::Problem;

/// Encoded messages that the server may not have yet.
#[derive(Default)]
pub struct Messages(Vec<(RemoteBlob, Source)>);

impl Messages {
    /// Encodes and adds a message, and returns its digest.
    pub fn add(&mut self, message: &impl Message) -> RemoteBlob {
        self.add_bytes(message.encode_to_vec().into())
    }

    pub fn add_bytes(&mut self, bytes: Bytes) -> RemoteBlob {
        let blob = digest_of(&bytes);
        self.0.push((blob, Source::Memory(bytes)));
        blob
    }

    pub fn into_sources(self) -> Vec<(RemoteBlob, Source)> {
        self.0
    }
}

pub fn to_api(blob: RemoteBlob) -> api::Digest {
    api::Digest { hash: blob.digest.to_string(), size_bytes: blob.size as i64 }
}

/// Parses a digest that the server sent. It counts as damaged if it is missing or malformed, or if
/// its size is above `limit` bytes.
pub fn from_api(digest: Option<api::Digest>, limit: u64) -> Result<RemoteBlob, Problem> {
    let api::Digest { hash, size_bytes } = digest.ok_or(Problem::Damaged)?;
    match (hash.parse(), u64::try_from(size_bytes)) {
        (Ok(digest), Ok(size)) if size <= limit => Ok(RemoteBlob { digest, size }),
        _ => Err(Problem::Damaged),
    }
}
