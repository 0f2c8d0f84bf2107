//! The protocol between a compile and the relay, the background process that talks to the remote
//! cache. Each connection carries one request and its reply.
//!
//! A message is a list of [`frames`]. The first frame is JSON. The others, called *parts*, are
//! attached byte strings such as entries or blobs.

use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frames;
use crate::digest::Digest;

/// The size limit, in bytes, for all the outputs of a shared result, and for one output of a remote
/// worker.
pub const MAX_RESULT_SIZE: u64 = 1 << 30;
/// The size limit for a message between a compile and the relay process. One may carry a result's
/// metadata as well as its outputs.
const LARGEST_MESSAGE: u64 = 2 * MAX_RESULT_SIZE;
/// The subfolder of a remote worker's working directory that has the files of the tool to run, such
/// as ptxas.
pub const TOOL_FOLDER: &str = "tool";

/// A request from a compile to the relay, the background process that talks to the remote cache.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// List the remote cache's entries for a key. The reply is [`Answer::Entries`].
    Entries(Digest),
    /// Download the output files of one cached result. The reply is [`Answer::Blobs`].
    Download {
        /// The file in the remote cache that contains all the result's outputs.
        archive: RemoteBlob,
        /// How long the result took to compile. Waiting longer than this for the download would be
        /// slower than compiling it again.
        milliseconds: u64,
    },
    /// Upload a result in the background. The first attached part is its entry. The blobs follow,
    /// unless [`UploadHeader::kept_in`] says where to read them.
    Upload(UploadHeader),
    /// Run an action on a remote worker. On success, the reply is [`Answer::Executed`].
    Execute(RemoteAction),
    /// Report a fault of the remote cache that only the compile could detect, such as a damaged
    /// result.
    ReportFault(Fault),
    /// Wait for the pending uploads, and then exit. The reply is [`Answer::Finished`].
    Finish,
}

/// What the relay, the process that talks to the remote cache, needs in order to upload a result.
#[derive(Debug, Serialize, Deserialize)]
pub struct UploadHeader {
    /// The digest of the result's cache key.
    pub key: Digest,
    /// The digest of the result's facts (its recorded dependencies). The remote keeps one entry per
    /// key and set of facts.
    pub facts: Digest,
    /// For a local hit, the local cache's folder and the digests of the result's blobs. The relay
    /// reads and uploads them only if the remote lacks the result. `None` means that the result was
    /// just compiled, and overwrites the remote's.
    pub kept_in: Option<(PathBuf, Vec<Digest>)>,
}

/// A fault in something that the remote cache or a remote worker returned.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Fault {
    /// A downloaded result failed validation.
    Damaged,
    /// An action failed on a remote worker, and then succeeded locally.
    FailedOnWorker,
}

/// A reference to a file in the remote cache, by its digest and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemoteBlob {
    /// The digest of the file's contents.
    pub digest: Digest,
    /// The file's size in bytes.
    pub size: u64,
}

/// A self-contained action for a remote worker: a command and every file that it needs.
#[derive(Debug, Serialize, Deserialize)]
pub struct RemoteAction {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The command's complete environment.
    pub variables: Vec<(String, String)>,
    /// The tool's files, which go in the [`TOOL_FOLDER`].
    pub tool: Vec<LocalFile>,
    /// The input files, which go in the action's working directory.
    pub inputs: Vec<LocalFile>,
    /// The names of the output files to download.
    pub outputs: Vec<String>,
    /// The local folder to download the output files into.
    pub output_folder: PathBuf,
}

/// A local file to send to a remote worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalFile {
    /// The file's name on the worker.
    pub name: String,
    /// The file's absolute path on this machine.
    pub path: PathBuf,
    /// The digest of the file's contents.
    pub digest: Digest,
}

/// The reply to a [`Request`] from the relay, the process that talks to the remote cache.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The answer to the request.
    pub answer: Answer,
    /// Warnings for the compile to print, from a relay that has no terminal of its own.
    pub warnings: Vec<String>,
}

/// The answer to a [`Request`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// There is nothing to return: the remote lacks the item or is unavailable, or the request
    /// needs no answer.
    Nothing,
    /// For each entry of the key, newest first, the remote file with its blobs. The entries
    /// themselves are attached as parts, in the same order.
    Entries(Vec<RemoteBlob>),
    /// The download succeeded, and the contents of the result's outputs follow this message.
    Blobs,
    /// The action succeeded, and its outputs are in [`RemoteAction::output_folder`]. Its standard
    /// output and standard error are attached as parts.
    Executed {
        /// How long the action ran on the worker.
        seconds: f64,
    },
    /// The action ran on a remote worker, and failed.
    Failed,
    /// The relay process is exiting, and these are its total transfers to and from the remote
    /// cache.
    Finished(Traffic),
}

/// Statistics of the transfers to and from a remote cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    /// The number of bytes downloaded.
    pub bytes_read: u64,
    /// The number of bytes uploaded.
    pub bytes_written: u64,
    /// The number of requests that failed.
    pub errors: u64,
    /// The number of results that should have been uploaded, but were not.
    pub lost_uploads: u64,
}

impl Traffic {
    /// Adds the counts in `more` to these.
    pub fn add(&mut self, more: Self) {
        self.bytes_read += more.bytes_read;
        self.bytes_written += more.bytes_written;
        self.errors += more.errors;
        self.lost_uploads += more.lost_uploads;
    }
}

/// Writes `message` as JSON, followed by the attached `parts`.
pub fn send(stream: impl Write, message: &impl Serialize, parts: &[&[u8]]) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    frames::write(&mut BufWriter::new(stream), &[&[&*json], parts].concat())
}

/// Reads a message, and returns it with its attached parts.
pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<(T, Vec<Vec<u8>>)> {
    let mut parts = frames::read(&mut stream, LARGEST_MESSAGE)?.into_iter();
    let message = serde_json::from_slice(&parts.next().unwrap_or_default())?;
    Ok((message, parts.collect()))
}
