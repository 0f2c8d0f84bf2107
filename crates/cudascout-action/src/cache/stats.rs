//! Counts of what the cache has done.

use std::fs;
use std::io::{self, Seek, Write};
use std::path::Path;

use cudascout_base::Context;
use cudascout_base::Result;
use cudascout_store::Lock;
use serde::{Deserialize, Serialize};

use crate::remote::protocol::Traffic;

pub const FILE: &str = "stats";

/// What the cache has done since the count last started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    /// The calls that were answered whole.
    pub hits: u64,
    /// The calls that were compiled and stored, perhaps from steps that were in the cache.
    pub misses: u64,
    /// In calls that were no hit, the steps that came from the cache or from another step of the call.
    pub steps_reused: u64,
    /// The steps that were run.
    pub steps_run: u64,
    /// Of the hits, those that came from a remote cache.
    pub remote_hits: u64,
    /// Of the reused steps, those that came from a remote cache.
    pub remote_steps_reused: u64,
    /// Of the steps that were run, those that a remote worker ran.
    pub steps_run_remotely: u64,
    /// What went to and from remote caches.
    pub traffic: Traffic,
    /// What the hits and the reused steps took when they were made.
    pub milliseconds_saved: u64,
    /// The calls whose result was not stored, by cause.
    pub uncached: Vec<UncachedCalls>,
    /// About how large the cache is, so that it need not be measured after each call.
    pub(super) bytes: u64,
}

/// The calls that went round the cache for one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UncachedCalls {
    /// The cause's name, for programs.
    pub name: String,
    /// The cause in words, which may name a flag or a program.
    pub reason: String,
    /// How many there were.
    pub calls: u64,
}

impl Stats {
    /// Adds the counts of one call's steps.
    pub fn add_steps(&mut self, of_call: &Self) {
        self.steps_run += of_call.steps_run;
        self.steps_reused += of_call.steps_reused;
        self.remote_steps_reused += of_call.remote_steps_reused;
        self.steps_run_remotely += of_call.steps_run_remotely;
        self.milliseconds_saved += of_call.milliseconds_saved;
    }

    /// Counts one call that went round the cache.
    pub fn add_uncached(&mut self, name: &str, reason: &str) {
        match self.uncached.iter_mut().find(|known| known.reason == reason) {
            Some(known) => known.calls += 1,
            None => {
                let (name, reason) = (name.to_owned(), reason.to_owned());
                self.uncached.push(UncachedCalls { name, reason, calls: 1 });
            }
        }
    }

    pub(super) fn read(folder: &Path) -> Self {
        let text = cudascout_base::files::read_text(&folder.join(FILE));
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    /// Changes the counts in `folder`, one process at a time.
    pub(super) fn update(folder: &Path, change: &dyn Fn(&mut Self)) -> Result<()> {
        let path = folder.join(FILE);
        let lock = Lock::wait_for(&path)?;
        Self::rewrite(lock.file(), change).cannot("write", &path)
    }

    fn rewrite(mut file: &fs::File, change: &dyn Fn(&mut Self)) -> io::Result<()> {
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut stats: Self = serde_json::from_reader(io::BufReader::new(file)).unwrap_or_default();
        change(&mut stats);
        let json = serde_json::to_vec(&stats)?;
        file.rewind()?;
        file.write_all(&json)?;
        file.set_len(json.len() as u64)
    }
}
