//! Downloading results from a remote cache, and uploading results to it.
//!
//! Anyone who can write to the remote cache is trusted to store correct results. Even so, no entry,
//! however forged or corrupt, can make a compile start a program, write a file that the compiler
//! call does not name, or crash.

use std::path::PathBuf;
use std::sync::Arc;

use super::stored::{self, Stored};
use super::{Miss, Served};
use crate::blob::Blob;
use crate::digest::Digest;
use crate::facts::{Fact, FactContext};
use crate::interrupt;
use crate::remote::Remote;
use crate::remote::protocol::{Answer, Fault, MAX_RESULT_SIZE, RemoteBlob, Request, UploadHeader};
use crate::store::Entry;

/// The cap on the compile time that a remote entry may claim. No compile takes a day, and adding up
/// larger values could overflow.
const MAX_MILLISECONDS: u64 = 24 * 3600 * 1000;

/// Allows a result to be shared through the remote cache, and says how to validate a downloaded
/// one.
#[derive(Clone, Copy)]
pub struct Sharing<'a> {
    /// The names of the outputs that a downloaded result must have.
    pub outputs: &'a [&'a str],
    /// Returns whether a downloaded [`Fact::Prints`] is true. The command in a remote entry is
    /// never run. Instead, the caller compares the fact with those of the commands that it would
    /// run itself.
    pub verifies_probe: &'a dyn Fn(&Fact) -> bool,
}

/// A result that is ready to be uploaded to the remote cache.
#[must_use]
pub struct Upload {
    pub(super) remote: Arc<Remote>,
    pub(super) stored: Stored,
    /// For a local cache hit, the local cache's folder, from which the uploading process (the
    /// relay) reads the output files itself.
    pub(super) kept_in: Option<PathBuf>,
}

impl Upload {
    /// Hands the result to the relay, the background process that uploads it while the build goes
    /// on.
    pub fn send(self) {
        let Stored { mut entry, blobs } = self.stored;
        // Drop the fact that identifies the remote, since other clients may spell its URL
        // differently.
        entry.facts.retain(|fact| !matches!(fact, Fact::FromRemote(_)));
        entry.facts.sort();
        let facts = Digest::of(serde_json::json!(entry.facts).to_string());
        let (key, entry) = (entry.key, entry.encode());
        let kept_in = self.kept_in.map(|folder| (folder, blobs.iter().map(Blob::digest).collect()));
        let size: u64 = blobs.iter().flat_map(Blob::size).sum();
        let to_send = if kept_in.is_some() { &[][..] } else { &blobs };
        if size < MAX_RESULT_SIZE
            && let Ok(blobs) = to_send.iter().map(Blob::bytes).collect::<Result<Vec<_>, _>>()
        {
            let parts =
                Vec::from_iter([&*entry].into_iter().chain(blobs.iter().map(|blob| &**blob)));
            let request = Request::Upload(UploadHeader { key, facts, kept_in });
            self.remote.ask(&request, &parts, &interrupt::is_pending);
        }
    }
}

impl Sharing<'_> {
    /// Returns the newest remote result for `key` whose facts are still true. On a miss, the reason
    /// is the one for the newest entry.
    pub(super) fn look_up(
        self,
        remote: &Remote,
        key: Digest,
        context: &FactContext<'_>,
    ) -> Result<Served, Miss> {
        let (Answer::Entries(archives), entries) =
            remote.ask(&Request::Entries(key), &[], &interrupt::is_pending)
        else {
            return Err(Miss::Absent);
        };
        let mut first_miss = None;
        for (archive, entry) in archives.into_iter().zip(entries) {
            let entry = Entry::decode(&entry).filter(|entry| self.matches_request(entry, key));
            match entry
                .ok_or(Miss::Damaged)
                .and_then(|entry| self.serve(remote, entry, archive, context))
            {
                Ok(served) => return Ok(served),
                Err(miss) => {
                    if miss == Miss::Damaged {
                        remote.ask(
                            &Request::ReportFault(Fault::Damaged),
                            &[],
                            &interrupt::is_pending,
                        );
                    }
                    first_miss.get_or_insert(miss);
                }
            }
        }
        Err(first_miss.unwrap_or(Miss::Absent))
    }

    /// Returns whether a remote entry is for `key`, and has all the required outputs.
    fn matches_request(self, entry: &Entry, key: Digest) -> bool {
        entry.key == key && self.outputs.iter().all(|name| entry.outputs.contains_key(*name))
    }

    /// Checks the facts of a remote entry and, if they are all true, downloads its outputs.
    fn serve(
        self,
        remote: &Remote,
        mut entry: Entry,
        archive: RemoteBlob,
        context: &FactContext<'_>,
    ) -> Result<Served, Miss> {
        let is_true = |fact: &Fact| match fact {
            Fact::Prints(..) => (self.verifies_probe)(fact),
            _ => context.is_true(fact),
        };
        let facts = stored::take_facts(&mut entry, context, &is_true)?;
        entry.milliseconds = entry.milliseconds.min(MAX_MILLISECONDS);
        let download = Request::Download { archive, milliseconds: entry.milliseconds };
        let (Answer::Blobs, parts) = remote.ask(&download, &[], &interrupt::is_pending) else {
            return Err(Miss::Absent);
        };
        let blobs = Vec::from_iter(parts.into_iter().map(Blob::new));
        let blob = |digest| blobs.iter().find(|blob| blob.digest() == digest).cloned();
        let mut outcome = stored::outcome_of(entry, &|digest| blob(digest).ok_or(Miss::Damaged))?;
        outcome.is_remote = true;
        Ok(Served { outcome, facts: Some(facts), is_reused: true, upload: None })
    }
}
