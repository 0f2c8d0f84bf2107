//! Telling from its times that a file has not changed since some moment.
//!
//! File times are coarse. Two writes close together can leave the same time, so a time proves
//! something only once it is far enough in the past.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The kernel stamps files from a clock that is up to one tick behind, which is at most 10 ms.
const CLOCK_LAG: Duration = Duration::from_millis(20);
/// Some file systems round times down to whole seconds, and FAT to even ones.
const COARSEST_STEP: Duration = Duration::from_secs(2);

/// The moment at which a compile began.
#[derive(Clone, Copy)]
pub struct Start(SystemTime);

impl Start {
    /// This moment.
    pub fn now() -> Self {
        Self(SystemTime::now())
    }

    /// Waits until any write gets a later time than the start. No tool may read a file before then.
    pub fn wait_for_clock(self) {
        let passed = self.0.elapsed().unwrap_or_default();
        std::thread::sleep(CLOCK_LAG.saturating_sub(passed));
    }

    /// Whether a file has certainly stayed the same since [`Self::wait_for_clock`] returned.
    pub fn file_is_unchanged(self, file: &Metadata) -> bool {
        latest_change(file).is_some_and(|change| change <= self.0)
    }

    /// Whether the folders and links on the way to a path have all stayed in place too. `checked` has
    /// the paths that need no second look, and gains those that are looked at now.
    pub fn parents_are_unmoved(self, path: &Path, checked: &mut HashSet<PathBuf>) -> bool {
        let mut ways = vec![path.to_owned()];
        while let Some(way) = ways.pop() {
            for part in way.ancestors().take_while(|part| checked.insert(part.to_path_buf())) {
                let Ok(entry) = part.symlink_metadata() else { continue };
                // Writing in a folder sets both of its times, and moving it only one.
                let is_only_written_in = entry.is_dir() && entry.modified().ok() == changed(&entry);
                if !self.file_is_unchanged(&entry) && !is_only_written_in {
                    return false;
                }
                ways.extend(part.read_link().ok().map(|target| part.with_file_name(target)));
            }
        }
        true
    }
}

/// The latest moment at which the file's last change can have been.
pub(super) fn latest_change(file: &Metadata) -> Option<SystemTime> {
    let time = changed(file)?;
    let is_rounded = time.duration_since(UNIX_EPOCH).ok()?.subsec_nanos() == 0;
    Some(if is_rounded { time + COARSEST_STEP } else { time })
}

/// The time of the last change to a file or its name. `cp -p` and `tar` cannot set this one.
#[cfg(unix)]
pub(super) fn changed(file: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    UNIX_EPOCH.checked_add(since)
}

#[cfg(not(unix))]
pub(super) fn changed(file: &Metadata) -> Option<SystemTime> {
    file.modified().ok()
}
