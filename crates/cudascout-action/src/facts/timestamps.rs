//! Using timestamps to prove that a file has not changed since a compile began.
//!
//! File timestamps are coarse. Two writes close together can get the same timestamp, so a timestamp
//! proves something only once it is far enough in the past.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// How far file timestamps may lag behind the system clock. The kernel takes them from a clock that
/// is up to one tick behind, and a tick is at most 10 ms.
const CLOCK_LAG: Duration = Duration::from_millis(20);
/// The coarsest timestamp resolution. Some file systems round down to whole seconds, and FAT to
/// even seconds.
const COARSEST_RESOLUTION: Duration = Duration::from_secs(2);

/// The moment at which a compile began.
#[derive(Clone, Copy)]
pub struct Start(SystemTime);

impl Start {
    /// Records the current time as the start of a compile.
    pub fn now() -> Self {
        Self(SystemTime::now())
    }

    /// Sleeps until any write is sure to get a timestamp later than the start. No tool may read a
    /// file before then, or an edit after that read could go unnoticed.
    pub fn wait_for_clock(self) {
        let elapsed = self.0.elapsed().unwrap_or_default();
        std::thread::sleep(CLOCK_LAG.saturating_sub(elapsed));
    }

    /// Returns whether a file has certainly not changed since [`Self::wait_for_clock`] returned.
    pub fn file_is_unchanged(self, file: &Metadata) -> bool {
        latest_change(file).is_some_and(|change| change <= self.0)
    }

    /// Returns whether no folder or symlink along `path` has been moved or replaced since the
    /// start. Paths in `checked` are skipped, and those that are examined now are added to it.
    pub fn parents_are_unmoved(self, path: &Path, checked: &mut HashSet<PathBuf>) -> bool {
        let mut pending = vec![path.to_owned()];
        while let Some(next) = pending.pop() {
            for part in next.ancestors().take_while(|part| checked.insert(part.to_path_buf())) {
                let Ok(entry) = part.symlink_metadata() else { continue };
                // Adding or removing a file in a folder sets both its modification time and its
                // change time. Moving the folder sets only the change time.
                let only_entries_changed =
                    entry.is_dir() && entry.modified().ok() == change_time(&entry);
                if !self.file_is_unchanged(&entry) && !only_entries_changed {
                    return false;
                }
                pending.extend(part.read_link().ok().map(|target| part.with_file_name(target)));
            }
        }
        true
    }
}

/// Returns the latest possible time of the file's last change, allowing for rounded timestamps.
pub(super) fn latest_change(file: &Metadata) -> Option<SystemTime> {
    let time = change_time(file)?;
    let is_rounded = time.duration_since(UNIX_EPOCH).ok()?.subsec_nanos() == 0;
    Some(if is_rounded { time + COARSEST_RESOLUTION } else { time })
}

/// Returns the file's change time (`ctime`), which any write or rename updates. Unlike the
/// modification time, `cp -p` and `tar` cannot set it.
#[cfg(unix)]
pub(super) fn change_time(file: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    UNIX_EPOCH.checked_add(since)
}

#[cfg(not(unix))]
pub(super) fn change_time(file: &Metadata) -> Option<SystemTime> {
    file.modified().ok()
}
