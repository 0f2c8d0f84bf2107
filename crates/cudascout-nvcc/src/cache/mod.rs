//! Compiled kernels, shared by all of a user's builds.
//!
//! What is known before compiling gives a key, which names a folder. Each file in it is the result
//! for one state of the headers. No failure here fails a build: it only costs time.

mod artifact;
pub mod depfile;
mod folder;
mod inputs;
mod key;
mod miss;

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cudascout_base::{Error, Result, System, files, storage};
use cudascout_engine::prelude::*;
use cudascout_store::{Digest, disk};

pub use self::artifact::Artifact;
pub use self::folder::KernelCache;
pub use self::inputs::{Disk, Inputs, SearchPath};
pub use self::key::{Key, KeyFacts};
pub use self::miss::Miss;

const SIZE_VARIABLE: &str = "CUDASCOUT_CACHE_SIZE";
const DEFAULT_LIMIT: u64 = 5 << 30;
/// For each source and kind of output: how long it last took, and the parts of its last key.
const HISTORY: &str = "history";
/// No write takes this long, so an unfinished file of this age was left by a killed build.
const ABANDONED: Duration = Duration::from_secs(3600);

pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
    pub disk: Disk,
}

impl Cache {
    pub fn new(system: &System) -> Result<Self> {
        let limit =
            system.text_var(SIZE_VARIABLE).map_or(Ok(DEFAULT_LIMIT), |text| parse_size(&text))?;
        let folder = storage::kernels(system).ok().filter(|_| limit > 0);
        Ok(Self { folder, limit, disk: Disk::default() })
    }

    /// The entry whose inputs are all as they were, or why there is none.
    pub fn get(&self, key: &Key) -> Result<Artifact, Miss> {
        let Some(folder) = &self.folder else { return Err(Miss::NoCache) };
        let mut variants = files_in(folder.join(key.hex()));
        variants.retain(|variant| !disk::is_partial(files::name_of(&variant.path)));
        variants.sort_by_key(|variant| std::cmp::Reverse(variant.used));
        let mut reason = None;
        for Stored { path, .. } in variants {
            let Some(entry) = files::read(&path).ok().and_then(|bytes| Artifact::decode(&bytes))
            else {
                _ = fs::remove_file(path);
                reason.get_or_insert(Miss::Damaged);
                continue;
            };
            match self.disk.first_change(&entry.inputs) {
                Some(change) => _ = reason.get_or_insert(change),
                None => {
                    _ = File::options()
                        .append(true)
                        .open(path)
                        .and_then(|file| file.set_modified(SystemTime::now()));
                    return Ok(entry);
                }
            }
        }
        Err(reason.or_else(|| self.changed_part(key)).unwrap_or(Miss::Absent))
    }

    pub fn put(&self, key: &Key, entry: &Artifact, took: Duration) {
        let (Some(folder), Some(bytes), Some(history)) =
            (&self.folder, entry.encode(), self.history_file(key))
        else {
            return;
        };
        let contents = entry.inputs.read.iter().map(|file| &file.contents);
        let variant = entry
            .inputs
            .absent
            .iter()
            .fold(contents.fold(Digest::default(), Digest::text), Digest::text);
        let parts: String = key.parts.iter().map(|(_, part)| format!(" {part}")).collect();
        let record = format!("{}{parts}", took.as_secs_f64());
        for (path, bytes) in
            [(folder.join(key.hex()).join(variant.hex()), &*bytes), (history, record.as_bytes())]
        {
            _ = disk::create_folder(path.parent().unwrap_or(folder))
                .and_then(|()| disk::write(&path, bytes));
        }
    }

    /// The seconds that the key's subject last took on one core.
    pub fn last_cost(&self, key: &Key) -> Option<f64> {
        self.history(key)?.split(' ').next()?.parse().ok().filter(|cost: &f64| cost.is_finite())
    }

    /// Removes the entries that were used longest ago, until the rest fit the limit.
    pub fn trim(&self) {
        let Some(folder) = &self.folder else { return };
        let folders = files::names(folder, |_| true).unwrap_or_default();
        let mut stored: Vec<_> =
            folders.iter().flat_map(|name| files_in(folder.join(name))).collect();
        stored.sort_by_key(|file| std::cmp::Reverse(file.used));
        let mut total = 0;
        for Stored { path, size, used } in stored {
            total += size;
            let is_partial = disk::is_partial(files::name_of(&path));
            let goes = if is_partial {
                used.elapsed().is_ok_and(|age| age > ABANDONED)
            } else {
                total > self.limit
            };
            if goes && fs::remove_file(&path).is_ok() {
                _ = path.parent().map(fs::remove_dir);
            }
        }
    }

    fn changed_part(&self, key: &Key) -> Option<Miss> {
        let history = self.history(key)?;
        let mut parts = key.parts.iter().zip(history.split(' ').skip(1));
        parts.find(|((_, now), then)| now != then).map(|((name, _), _)| Miss::KeyChanged(name))
    }

    fn history(&self, key: &Key) -> Option<String> {
        files::read_text(&self.history_file(key)?, 4096)
    }

    fn history_file(&self, key: &Key) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(HISTORY).join(Digest::default().text(&key.subject).hex()))
    }
}

struct Stored {
    path: PathBuf,
    size: u64,
    used: SystemTime,
}

fn files_in(folder: PathBuf) -> Vec<Stored> {
    let stored = |entry: fs::DirEntry| {
        let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Stored { path: entry.path(), size: file.len(), used: file.modified().ok()? })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(stored).collect()
}

/// Reads `500M`, `2 GiB` or a number of bytes.
fn parse_size(text: &str) -> Result<u64> {
    let upper = text.to_ascii_uppercase();
    let bare = upper.trim_end_matches('B').trim_end_matches('I');
    let unit = ['K', 'M', 'G', 'T']
        .iter()
        .position(|unit| bare.ends_with(*unit))
        .map_or(0, |index| index + 1);
    let number =
        bare[..bare.len() - unit.min(1)].trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    number.map(|number| (number * 1024_f64.powi(unit as i32)) as u64).ok_or_else(|| {
        Error::invalid(format!("{SIZE_VARIABLE}: `{text}` is not a size such as 500M or 5G"))
    })
}
