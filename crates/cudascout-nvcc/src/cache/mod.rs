//! Compiled kernels and the steps that lead to them, shared by all of a user's builds.
//!
//! - `calls/KEY/` has a result of a whole call, or of the preprocessor, for each state of its headers.
//! - `steps/KEY` is the result of one step.
//! - `notes/` tells of earlier compiles: their time, their memory, their keys, and which programs are gcc.
//!
//! No failure here fails a build: it only costs time.

pub mod depfile;
mod disk;
mod entry;
mod folder;
mod header;
mod key;
mod manifest;
mod mask;
mod miss;
mod observer;
mod roots;
mod search_path;
mod stats;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use cudascout_base::{Result, System, files, sort_by_key, storage};
use cudascout_store::{Digest, disk as store};

pub use self::disk::{Disk, Inputs, Read, program_stamp};
pub use self::entry::{Entry, Printed};
pub use self::folder::KernelCache;
pub use self::header::text_of;
pub use self::key::{Key, subject};
pub use self::manifest::Manifest;
pub use self::mask::{Mask, holds};
pub use self::miss::Miss;
pub use self::observer::{Observed, Observer};
pub use self::roots::{FOLDER_VARIABLES, Pins, Roots};
pub use self::search_path::SearchPath;
pub use self::stats::Stats;
use crate::size;

const DEFAULT_LIMIT: u64 = 10 << 30;
/// Each of pip's folders may leave a result that serves no other.
const RESULTS_PER_KEY: usize = 16;
/// No write takes this long, so an unfinished file of this age was left by a killed build.
const ABANDONED: Duration = Duration::from_secs(3600);

pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
    /// The bytes that were written and are not yet counted.
    written: AtomicU64,
    pub disk: Disk,
}

impl Cache {
    pub fn new(system: &System) -> Result<Self> {
        let limit = size::in_variable(system, "CUDASCOUT_CACHE_SIZE")?.unwrap_or(DEFAULT_LIMIT);
        let folder = storage::kernels(system).ok().filter(|_| limit > 0);
        Ok(Self { folder, limit, written: AtomicU64::new(0), disk: Disk::default() })
    }

    /// The result of a whole call, or why there is none.
    pub fn get(&self, key: &Key, roots: &Roots) -> Result<(Manifest, Entry), Miss> {
        self.find(&key.whole(), roots, &self.disk).map_err(|miss| match miss {
            Miss::Absent => self.changed_part(key).unwrap_or(miss),
            _ => miss,
        })
    }

    /// The result whose inputs are all on `disk` as they were.
    pub fn find(
        &self,
        key: &Digest,
        roots: &Roots,
        disk: &Disk,
    ) -> Result<(Manifest, Entry), Miss> {
        let Some(folder) = &self.folder else { return Err(Miss::NoCache) };
        let mut reason = None;
        for Stored { path, .. } in latest_first(&folder.join("calls").join(key.hex())) {
            if store::is_partial(files::name_of(&path)) {
                continue;
            }
            let Some(mut entry) = read(&path).filter(|entry| entry.files.len() == 3) else {
                reason.get_or_insert(Miss::Damaged);
                continue;
            };
            let texts = entry.files.split_off(1);
            let manifest = Manifest::decode(&texts[0], &texts[1], roots).ok_or(Miss::Moved);
            match manifest.and_then(|m| disk.first_change(&m.inputs).map_or(Ok(m), Err)) {
                Err(change) => _ = reason.get_or_insert(change),
                Ok(manifest) => {
                    touch(&path);
                    return Ok((manifest, entry));
                }
            }
        }
        Err(reason.unwrap_or(Miss::Absent))
    }

    /// Keeps the result of a whole call, and notes its key and its time.
    pub fn put(&self, key: &Key, roots: &Roots, manifest: &Manifest, entry: Entry) {
        let parts: String = key.parts.iter().map(|(_, part)| format!(" {part}")).collect();
        self.set_note(&key.subject, &format!("{}{parts}", entry.seconds));
        self.keep(&key.whole(), roots, manifest, entry);
    }

    /// Keeps a result that has one file, for as long as the manifest holds.
    pub fn keep(&self, key: &Digest, roots: &Roots, manifest: &Manifest, mut entry: Entry) {
        let (Some(folder), Some([pins, lines])) = (&self.folder, manifest.encode(roots)) else {
            return;
        };
        let folder = folder.join("calls").join(key.hex());
        for old in latest_first(&folder).iter().skip(RESULTS_PER_KEY - 1) {
            _ = fs::remove_file(&old.path);
        }
        let name = Digest::default().bytes(&pins).bytes(&lines).hex();
        entry.files.extend([pins, lines]);
        self.write(&folder.join(name), &entry.encode());
    }

    pub fn get_step(&self, key: &Digest) -> Option<Entry> {
        let path = self.folder.as_ref()?.join("steps").join(key.hex());
        read(&path).inspect(|_| touch(&path))
    }

    pub fn put_step(&self, key: &Digest, entry: &Entry) {
        if let Some(folder) = &self.folder {
            self.write(&folder.join("steps").join(key.hex()), &entry.encode());
        }
    }

    pub fn note(&self, subject: &str) -> Option<String> {
        files::read_text(&self.note_file(subject)?)
    }

    pub fn set_note(&self, subject: &str, note: &str) {
        self.note_file(subject).inspect(|file| self.write(file, note.as_bytes()));
    }

    /// The seconds that all the steps for a subject last took.
    pub fn last_cost(&self, subject: &str) -> Option<f64> {
        self.note(subject)?.split(' ').next()?.parse().ok().filter(|cost: &f64| cost.is_finite())
    }

    /// Counts what a call did. If the cache has outgrown its limit, the entries that were used
    /// longest ago go.
    pub fn count(&self, change: &dyn Fn(&mut Stats)) {
        let Some(folder) = &self.folder else { return };
        let written = self.written.swap(0, Ordering::Relaxed);
        let make_room = || trim(folder, self.limit / 10 * 9);
        // Trimming within the update keeps it from overwriting what another compile counts meanwhile.
        let counted = Stats::update(folder, &|stats| {
            change(stats);
            // A count that starts just now may have been lost, and says nothing of the size.
            let is_unknown = stats.bytes == 0;
            stats.bytes += written;
            if written > 0 && (is_unknown || stats.bytes > self.limit) {
                stats.bytes = make_room();
            }
        });
        if written > 0 && counted.is_none() {
            make_room();
        }
    }

    fn write(&self, path: &Path, bytes: &[u8]) {
        _ = store::create_folder(path.parent().unwrap_or(path))
            .and_then(|()| store::write(path, bytes));
        // Only now, or another thread could count these bytes and trim before they are on the disk.
        self.written.fetch_add(bytes.len() as u64, Ordering::Relaxed);
    }

    fn changed_part(&self, key: &Key) -> Option<Miss> {
        let history = self.note(&key.subject)?;
        let mut parts = key.parts.iter().zip(history.split(' ').skip(1));
        parts.find(|((_, now), then)| now != then).map(|((name, _), _)| Miss::KeyChanged(name))
    }

    fn note_file(&self, subject: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join("notes").join(Digest::default().text(subject).hex()))
    }
}

/// A damaged entry is removed.
fn read(path: &Path) -> Option<Entry> {
    let (file, size) = files::open_with_size(path).ok()?;
    let entry = Entry::decode(BufReader::new(file), size.min(files::LARGEST_FILE));
    if entry.is_none() {
        _ = fs::remove_file(path);
    }
    entry
}

fn touch(path: &Path) {
    _ = File::options()
        .append(true)
        .open(path)
        .and_then(|file| file.set_modified(SystemTime::now()));
}

/// Removes entries until the rest fit in `room`, and gives their size.
fn trim(folder: &Path, room: u64) -> u64 {
    let (mut total, mut left) = (0, 0);
    for Stored { path, size, used } in latest_first(folder) {
        total += size;
        let goes = match store::is_partial(files::name_of(&path)) {
            true => used.elapsed().is_ok_and(|age| age > ABANDONED),
            false => total > room && path.parent() != Some(folder),
        };
        if goes && fs::remove_file(&path).is_ok() {
            _ = path.parent().map(fs::remove_dir);
        } else {
            left += size;
        }
    }
    left
}

struct Stored {
    path: PathBuf,
    size: u64,
    used: SystemTime,
}

fn latest_first(folder: &Path) -> Vec<Stored> {
    let stored = |(path, file): (PathBuf, fs::Metadata)| {
        Some(Stored { path, size: file.len(), used: file.modified().ok()? })
    };
    let mut all: Vec<_> = store::walk(folder).into_iter().filter_map(stored).collect();
    sort_by_key(&mut all, |file| std::cmp::Reverse(file.used));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compiles_that_end_together_leave_no_more_than_the_limit() {
        const LIMIT: u64 = 100_000;
        let scratch = cudascout_testkit::scratch();
        let folder = Some(scratch.path().to_owned());
        let cache = Cache { folder, limit: LIMIT, written: 0.into(), disk: Disk::default() };
        let entry = Entry { files: vec![vec![0; 20_000]], ..Entry::default() };
        for round in 0..200 {
            let compile = |job| {
                cache.put_step(&Digest::default().text(format!("{round} {job}")), &entry);
                cache.count(&|stats| stats.misses += 1);
            };
            std::thread::scope(|scope| {
                (0..4).for_each(|job| _ = scope.spawn(move || compile(job)))
            });
            assert!((20_000..=LIMIT).contains(&store::size(scratch.path())), "round {round}");
        }
    }
}
