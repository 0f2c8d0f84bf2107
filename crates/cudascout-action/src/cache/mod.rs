//! The cache's main loop: look a result up, and on a miss make it and store it. A failure of the
//! cache never fails a build; it only costs time.

mod folder;
mod miss;
mod sharing;
mod stats;
mod stored;

use std::sync::{Arc, Once};

use cudascout_base::{Result, System, distinct};
use serde::{Deserialize, Serialize};

pub use self::folder::CacheFolder;
pub use self::miss::Miss;
pub use self::sharing::{Sharing, Upload};
pub use self::stats::{Stats, UncachedCalls};
use self::stored::Stored;
use crate::digest::Digest;
use crate::facts::{Digests, Fact, FactContext};
use crate::key::Key;
use crate::notes::Notes;
use crate::outcome::Outcome;
use crate::packing::Damaged;
use crate::remote::Remote;
use crate::size;
use crate::store::{DiskStore, Entry};

const SIZE_VARIABLE: &str = "CUDASCOUT_CACHE_SIZE";
const DEFAULT_LIMIT: u64 = 10 << 30;

/// The compiler cache: a store on the local disk, optionally backed by a remote cache.
pub struct Cache {
    store: Option<DiskStore>,
    remote: Option<Arc<Remote>>,
    limit: u64,
    notes: Notes,
    digests: Digests,
    old_formats_removed: Once,
}

/// A result that was just compiled after a cache miss.
pub struct Made {
    /// The exit status, messages and output files.
    pub outcome: Outcome,
    /// Everything that the result depends on besides its cache key, such as the headers that were
    /// read. `None` means that this is unknown, so the result is not stored.
    pub facts: Option<Vec<Fact>>,
}

/// A result that was either found in the cache or just compiled.
pub struct Served {
    /// The exit status, messages and output files.
    pub outcome: Outcome,
    /// Everything that the result depends on besides its key. `None` if that is unknown, the run
    /// failed, or a dependency changed during the run.
    pub facts: Option<Vec<Fact>>,
    /// Whether the result came from the cache, local or remote.
    pub is_reused: bool,
    /// The pending upload, if the remote cache should get this result. The caller sends it once it
    /// trusts the result.
    pub upload: Option<Upload>,
}

/// The cache key and duration of the last compile of one source file or step. They are used to
/// explain a cache miss, and to start the longest jobs first.
#[derive(Serialize, Deserialize)]
struct LastRun {
    key: Key,
    seconds: f64,
}

impl Cache {
    /// Opens the cache that the environment variables configure.
    pub fn new(system: &System) -> Result<Self> {
        let limit = size::parse_variable(system, SIZE_VARIABLE)?.unwrap_or(DEFAULT_LIMIT);
        let folder = CacheFolder::new(system).ok();
        let local = Self::within(if limit > 0 { folder } else { None }, limit);
        Ok(Self { remote: Remote::new(system).map(Arc::new), ..local })
    }

    /// Returns a disabled cache, which always misses and stores nothing.
    pub fn none() -> Self {
        Self::within(None, 0)
    }

    fn within(folder: Option<CacheFolder>, limit: u64) -> Self {
        let notes = Notes::in_cache(folder.as_ref().map(CacheFolder::path));
        Self {
            store: folder.map(|folder| DiskStore::new(folder.0)),
            remote: None,
            limit,
            digests: Digests::new(notes.clone()),
            notes,
            old_formats_removed: Once::new(),
        }
    }

    /// Returns the cache of file digests, which avoids hashing unchanged files again.
    pub fn digests(&self) -> &Digests {
        &self.digests
    }

    pub(crate) fn notes(&self) -> &Notes {
        &self.notes
    }

    pub(crate) fn remote(&self) -> Option<&Arc<Remote>> {
        self.remote.as_ref()
    }

    /// Returns a result stored under `key` whose facts are all still true. If there is none, calls
    /// `make` with the reason for the miss, and stores its result. The remote cache is used only if
    /// `sharing` is given.
    ///
    /// `subject` names the work in the log. It must stay the same from build to build, as a source
    /// file's path does, so that a miss can be explained by comparing `key` with the subject's
    /// previous key.
    pub fn reuse_or_make<E>(
        &self,
        subject: &str,
        key: &Key,
        context: &FactContext<'_>,
        sharing: Option<Sharing<'_>>,
        make: impl FnOnce(&Miss) -> Result<Made, E>,
    ) -> Result<Served, E> {
        let digest = key.digest();
        log::trace!("{subject}: key {digest}{key}");
        let mut served = match self.look_up(digest, context, sharing) {
            Ok(served) => {
                let hit_kind = if served.outcome.is_remote { "remote hit" } else { "hit" };
                log::debug!("{subject}: {hit_kind} for key {digest:.12}");
                served
            }
            Err(miss) => self.make(subject, key, context, miss, make)?,
        };
        let Served { outcome, facts: Some(facts), is_reused, upload } = &mut served else {
            return Ok(served);
        };

        let is_downloaded = *is_reused && outcome.is_remote;
        if outcome.is_remote {
            facts.extend(Remote::identity(context.system).map(Fact::FromRemote));
        }
        let stored = || Stored::of(digest, outcome, facts, context);
        let is_local_hit = *is_reused && !is_downloaded;
        if let Some(store) = &self.store
            && !is_local_hit
        {
            self.remove_old_formats();
            let Stored { entry, blobs } = stored();
            store.put(&entry, &blobs);
        }
        // Local hits are offered for upload too, so that a machine with a warm cache can fill a new
        // remote cache.
        if let Some(remote) = &self.remote
            && remote.is_writable()
            && sharing.is_some()
            && !is_downloaded
        {
            let kept_in = match &self.store {
                Some(store) if is_local_hit => Some(store.folder().to_owned()),
                _ => None,
            };
            *upload = Some(Upload { remote: remote.clone(), stored: stored(), kept_in });
        }
        Ok(served)
    }

    /// Returns the pending warnings about the remote cache, and clears them.
    pub fn take_warnings(&self) -> Vec<String> {
        self.remote.as_deref().map(Remote::take_warnings).unwrap_or_default()
    }

    /// Returns how many seconds the work named `subject` took when it last ran, if that is known.
    pub fn last_seconds(&self, subject: &str) -> Option<f64> {
        self.notes.read(subject).map(|last: LastRun| last.seconds)
    }

    /// Stores a short string under `subject` for later compiles on this machine. A hint may be
    /// missing or stale, so it may affect only speed, and never a result.
    pub fn remember_hint(&self, subject: &str, hint: &str) {
        self.notes.write(subject, &hint);
    }

    /// Returns the string that [`Self::remember_hint`] last stored under `subject`.
    pub fn hint(&self, subject: &str) -> Option<String> {
        self.notes.read(subject)
    }

    /// Finishes a compiler call: lets `update_stats` update the statistics, and evicts old results
    /// if the cache has outgrown its size limit.
    pub fn finish(&self, update_stats: &dyn Fn(&mut Stats)) {
        let Some(store) = &self.store else { return };
        self.remove_old_formats();
        self.digests.save();
        let written = store.take_written() + self.notes.take_written();
        let make_room = || store.trim(self.limit / 10 * 9);
        // Evict while the statistics file is locked. Otherwise the size measured here could
        // overwrite bytes that another process adds in the meantime.
        let updated = Stats::update(store.folder(), &|stats| {
            update_stats(stats);
            // A recorded size of 0 may mean that the statistics file was lost, so the real size has
            // to be measured.
            let is_size_unknown = stats.bytes == 0;
            stats.bytes += written;
            if written > 0 && (is_size_unknown || stats.bytes > self.limit) {
                stats.bytes = make_room();
            }
        });
        if written > 0 && updated.is_err() {
            make_room();
        }
    }

    /// Looks `key` up in the local store, and then in the remote cache. If both miss, a specific
    /// local reason, taken from the most recently used entry, is preferred to the remote's.
    fn look_up(
        &self,
        key: Digest,
        context: &FactContext<'_>,
        sharing: Option<Sharing<'_>>,
    ) -> Result<Served, Miss> {
        let local = match &self.store {
            Some(store) => look_up_in(store, key, context),
            None => Err(Miss::NoCache),
        };
        match (local, self.remote.as_deref().zip(sharing)) {
            (Err(Miss::Absent | Miss::NoCache), Some((remote, sharing))) => {
                sharing.look_up(remote, key, context)
            }
            (Err(miss), Some((remote, sharing))) => {
                sharing.look_up(remote, key, context).map_err(|_| miss)
            }
            (local, _) => local,
        }
    }

    /// Calls `make` after a miss. The returned result has facts only if it may be stored.
    fn make<E>(
        &self,
        subject: &str,
        key: &Key,
        context: &FactContext<'_>,
        miss: Miss,
        make: impl FnOnce(&Miss) -> Result<Made, E>,
    ) -> Result<Served, E> {
        let miss = match miss {
            Miss::Absent => self.changed_since_last_run(subject, key).unwrap_or(miss),
            _ => miss,
        };
        log::debug!("{subject}: cache miss for key {:.12}: {miss:#}", key.digest());
        self.remove_old_formats();

        let Made { outcome, facts } = make(&miss)?;
        let mut facts = if outcome.status.success() { facts.map(distinct) } else { None };
        if let Some(broken) = facts.as_deref().and_then(|facts| context.first_invalid(facts)) {
            log::debug!(
                "{subject}: not stored in the cache: {} (while it was compiling)",
                Miss::FactBroken(broken.clone().into())
            );
            facts = None;
        }
        if facts.is_some() {
            self.notes.write(subject, &LastRun { key: key.clone(), seconds: outcome.seconds });
            log::debug!("{subject}: compiled in {:.2} s, and stored in the cache", outcome.seconds);
        }
        Ok(Served { outcome, facts, is_reused: false, upload: None })
    }

    fn changed_since_last_run(&self, subject: &str, key: &Key) -> Option<Miss> {
        let last: LastRun = self.notes.read(subject)?;
        key.difference_from(&last.key).map(Miss::KeyChanged)
    }

    /// Removes caches in older formats, once. This must precede the first write: if an old folder
    /// is a symlink to another disk, it can be adopted only while the new folder does not exist.
    fn remove_old_formats(&self) {
        let Some(store) = &self.store else { return };
        let folder = || CacheFolder(store.folder().to_owned());
        self.old_formats_removed.call_once(|| _ = folder().remove_old_formats());
    }
}

/// Returns the most recently used result for `key` in the local store whose facts are still true.
fn look_up_in(store: &DiskStore, key: Digest, context: &FactContext<'_>) -> Result<Served, Miss> {
    let serve = |entry: Result<Entry, Damaged>| {
        let mut entry = entry?;
        let facts = stored::take_facts(&mut entry, context, &|fact| context.is_true(fact))?;
        let outcome = stored::outcome_of(entry, &|digest| store.blob(digest)?.ok_or(Miss::Absent))?;
        Ok(Served { outcome, facts: Some(facts), is_reused: true, upload: None })
    };
    let (mut served, mut first_miss) = (None, None);
    store.offer_entries(key, &mut |entry| {
        match serve(entry) {
            Ok(result) => served = Some(result),
            Err(miss) => _ = first_miss.get_or_insert(miss),
        }
        served.is_some()
    });
    served.ok_or(first_miss.unwrap_or(Miss::Absent))
}

impl From<Damaged> for Miss {
    fn from(_: Damaged) -> Self {
        Self::Damaged
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::fs;

    use cudascout_testkit::{Machine, scratch};

    use super::*;
    use crate::blob::Blob;
    use crate::facts::Roots;

    /// Looks `name` up, and calls `make` on a miss. Returns the reason for the miss, or `None` for
    /// a hit.
    fn miss_of(cache: &Cache, name: &str, make: impl FnOnce() -> Made) -> Option<String> {
        let (system, roots) = (&Machine::linux().system(), &Roots::default());
        let context = FactContext { system, digests: cache.digests(), roots, settings: Vec::new() };
        let (key, mut reason) = (Key::default().with("the name", [name]), None);
        let Ok(_) = cache.reuse_or_make("subject", &key, &context, None, |miss| {
            reason = Some(miss.to_string());
            Ok::<_, Infallible>(make())
        });
        reason
    }

    fn made(output: Vec<u8>, facts: Vec<Fact>) -> Made {
        let outputs = [("out".to_owned(), Blob::new(output))].into();
        Made { outcome: Outcome { outputs, ..Outcome::default() }, facts: Some(facts) }
    }

    #[test]
    fn a_result_serves_while_its_facts_hold_and_is_not_stored_if_they_broke_meanwhile() {
        let folder = scratch();
        let cache = Cache::within(Some(CacheFolder(folder.path().join("cache"))), DEFAULT_LIMIT);
        let header = folder.path().join("a.h").display().to_string();
        let without_header = || made(Vec::new(), vec![Fact::Absent(header.clone())]);
        assert_eq!(miss_of(&cache, "a", without_header).unwrap(), "it is not in the cache");
        assert_eq!(miss_of(&cache, "a", without_header), None);

        fs::write(&header, "").unwrap();
        assert_eq!(miss_of(&cache, "a", without_header).unwrap(), format!("{header} is new"));
        assert_eq!(miss_of(&cache, "b", without_header).unwrap(), "the name changed");
        fs::remove_file(&header).unwrap();
        assert_eq!(miss_of(&cache, "b", without_header).unwrap(), "the name changed");
    }

    #[test]
    fn calls_that_end_together_leave_no_more_than_the_limit() {
        const LIMIT: u64 = 100_000;
        let scratch = scratch();
        let folder = CacheFolder(scratch.path().to_owned());
        let cache = Cache::within(Some(folder.clone()), LIMIT);
        for round in 0..100 {
            let call = |job| {
                let name = format!("{round} {job}");
                let noise = (0..300).map(|index| Digest::of(format!("{name} {index}")).to_string());
                miss_of(&cache, &name, || made(String::from_iter(noise).into(), Vec::new()));
                cache.finish(&|stats| stats.misses += 1);
            };
            std::thread::scope(|scope| (0..4).for_each(|job| _ = scope.spawn(move || call(job))));
            assert!((10_000..=LIMIT).contains(&folder.size()), "round {round}");
        }
    }
}
