//! The queue of a user's running and waiting compilers, kept as a folder of ticket files.
//!
//! Each job keeps its ticket file locked, so an unlocked ticket shows that its owner has died. The
//! file's name has its creation time. Its contents are the bytes that the job has claimed, and the
//! bytes that it uses.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cudascout_base::files;
use cudascout_store::disk::{self, Partial};

use crate::scheduler::procfs::read_or_empty;

/// A job's file in the memory queue is ignored if it has not been updated for this long. The job is
/// probably suspended, and must not block others.
const STALE_AFTER: Duration = Duration::from_secs(10);

/// The file that represents one compiler in the queue for memory, which all of a user's builds
/// share. It is removed on drop.
pub struct Ticket {
    path: PathBuf,
    file: File,
}

/// The memory that the other jobs in the queue have reserved and are using, in bytes.
#[derive(Default)]
pub struct OtherJobs {
    /// The number of jobs that are ahead of this one.
    pub older: u32,
    pub claimed_by_older: u64,
    pub used_by_older: u64,
    pub used: u64,
}

impl Ticket {
    /// Joins the end of the queue in `folder`.
    pub fn take(folder: &Path, claim: u64) -> Option<Self> {
        // The boot ID separates the queues of machines that share a home folder, but not their
        // memory.
        let boot = read_or_empty(Path::new("/proc/sys/kernel/random/boot_id"));
        let nanos = std::time::UNIX_EPOCH.elapsed().ok()?.as_nanos();
        let path = folder.join(format!("{}_{nanos:020}_{}", boot.trim(), std::process::id()));

        let partial = Partial::new_in(folder);
        disk::create_folder(folder).ok()?;
        let ticket = Self { path, file: File::create_new(partial.path()).ok()? };
        // On a file system without locks, a dead owner's ticket counts until `STALE_AFTER` has
        // passed.
        _ = ticket.file.lock();
        ticket.update(claim, 0);
        partial.publish(&ticket.path).ok().map(|()| ticket)
    }

    pub fn update(&self, claim: u64, used: u64) {
        let mut file = &self.file;
        _ = file
            .rewind()
            .and_then(|()| file.write_all(format!("{claim:020} {used:020}").as_bytes()));
    }

    pub fn others(&self) -> OtherJobs {
        let (folder, own) = (self.path.with_file_name(""), files::name_of(&self.path));
        let boot = own.split('_').next().unwrap_or(own);
        let mut others = OtherJobs::default();
        for name in
            files::names(&folder, |name| name.starts_with(boot) && name != own).unwrap_or_default()
        {
            let Some((claim, used)) = read(&folder.join(&name)) else { continue };
            others.used += used;
            if *name < *own {
                others.older += 1;
                others.claimed_by_older = others.claimed_by_older.saturating_add(claim);
                others.used_by_older += used;
            }
        }
        others
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Returns the bytes that a ticket claims and uses, or `None` if its owner is dead or suspended. A
/// dead owner's ticket is removed.
fn read(path: &Path) -> Option<(u64, u64)> {
    let file = files::open(path).ok()?;
    if file.try_lock_shared().is_ok() {
        _ = fs::remove_file(path);
        return None;
    }
    let is_stale =
        file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > STALE_AFTER);
    if is_stale {
        return None;
    }
    let contents = std::io::read_to_string(file).ok()?;
    let (claim, used) = contents.split_once(' ')?;
    claim.parse().ok().zip(used.parse().ok())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_the_claims_of_older_jobs_that_are_alive_and_awake_count() {
        let folder = cudascout_testkit::scratch();
        let [killed, suspended, older, own, younger] =
            [1, 20, 300, 4000, 50_000].map(|claim| Ticket::take(folder.path(), claim).unwrap());
        killed.file.unlock().unwrap();
        suspended.file.set_modified(std::time::UNIX_EPOCH).unwrap();
        older.update(300, 200);
        younger.update(50_000, 7);

        let OtherJobs { older, claimed_by_older, used_by_older, used } = own.others();
        assert_eq!((older, claimed_by_older, used_by_older, used), (1, 300, 200, 207));
        assert!(!killed.path.exists());
    }
}
