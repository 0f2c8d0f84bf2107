//! The statistics that `cudascout cache stats` shows.

use std::fs;
use std::io::{self, Seek, Write};
use std::path::Path;

use cudascout_base::Context;
use cudascout_base::Result;
use cudascout_store::Lock;
use serde::{Deserialize, Serialize};

use crate::remote::protocol::Traffic;

/// The name of the statistics file in the cache folder.
pub const FILE: &str = "stats";

/// The cache's statistics since they were last zeroed. A *call* is one invocation of a compiler,
/// and a *step* is one program within a call, such as ptxas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    /// The number of compiler calls whose whole result came from the cache.
    pub hits: u64,
    /// The number of calls that were compiled and stored. Some of their steps may have been cached.
    pub misses: u64,
    /// The number of steps, in calls that missed, whose result came from the cache or from another
    /// step of the same call.
    pub steps_reused: u64,
    /// The number of steps that had to be run.
    pub steps_run: u64,
    /// How many of the `hits` came from a remote cache.
    pub remote_hits: u64,
    /// How many of the `steps_reused` came from a remote cache.
    pub remote_steps_reused: u64,
    /// How many of the `steps_run` ran on a remote worker.
    pub steps_run_remotely: u64,
    /// The bytes transferred to and from remote caches, and the errors in doing so.
    pub traffic: Traffic,
    /// The time saved: how long the reused calls and steps originally took to run.
    pub milliseconds_saved: u64,
    /// The compiler calls that bypassed the cache, counted by reason.
    pub uncached: Vec<UncachedCalls>,
    /// The cache's approximate size in bytes, so that it need not be measured after each call.
    pub(super) bytes: u64,
}

/// The number of compiler calls that bypassed the cache for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UncachedCalls {
    /// A stable identifier of the reason, for scripts.
    pub name: String,
    /// The reason as shown to the user. It may name a flag or a program.
    pub reason: String,
    /// The number of such calls.
    pub calls: u64,
}

impl Stats {
    /// Adds the step counts and the saved time of one compiler call.
    pub fn add_steps(&mut self, of_call: &Self) {
        self.steps_run += of_call.steps_run;
        self.steps_reused += of_call.steps_reused;
        self.remote_steps_reused += of_call.remote_steps_reused;
        self.steps_run_remotely += of_call.steps_run_remotely;
        self.milliseconds_saved += of_call.milliseconds_saved;
    }

    /// Counts one compiler call that bypassed the cache.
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

    /// Applies `change` to the statistics file in `folder`, under a lock against other processes.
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
