//! The compilers that a user has running or waiting, as a folder of tickets.
//!
//! A ticket is a file that its owner keeps locked, so that the system voids it if the owner dies.
//! Its name gives its age, and it holds the bytes that its job claims and those that it uses.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cudascout_base::files;
use cudascout_store::disk::{self, Partial};

use crate::scheduler::procfs::text;

/// An owner that has not written for this long is suspended, and must not hold others up.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Ticket {
    path: PathBuf,
    file: File,
}

/// The other jobs in the queue, in bytes.
#[derive(Default)]
pub struct Others {
    pub older: u32,
    pub claimed_by_older: u64,
    pub used_by_older: u64,
    pub used: u64,
}

impl Ticket {
    /// Joins the end of the queue in `folder`.
    pub fn take(folder: &Path, claim: u64) -> Option<Self> {
        // Machines may share a home folder, but not their memory.
        let boot = text(Path::new("/proc/sys/kernel/random/boot_id"));
        let nanos = std::time::UNIX_EPOCH.elapsed().ok()?.as_nanos();
        let path = folder.join(format!("{}_{nanos:020}_{}", boot.trim(), std::process::id()));

        let partial = Partial::within(folder);
        disk::create_folder(folder).ok()?;
        let ticket = Self { path, file: File::create_new(partial.path()).ok()? };
        // Where there are no locks, the ticket of a dead owner counts until it has been silent.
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

    pub fn others(&self) -> Others {
        let (folder, own) = (self.path.with_file_name(""), files::name_of(&self.path));
        let boot = own.split('_').next().unwrap_or(own);
        let mut others = Others::default();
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

/// What a ticket claims and uses, unless it is void.
fn read(path: &Path) -> Option<(u64, u64)> {
    let file = files::open(path).ok()?;
    if file.try_lock_shared().is_ok() {
        _ = fs::remove_file(path);
        return None;
    }
    let is_silent = file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > SILENCE);
    let text = std::io::read_to_string(file).ok().filter(|_| !is_silent)?;
    let (claim, used) = text.split_once(' ')?;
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

        let Others { older, claimed_by_older, used_by_older, used } = own.others();
        assert_eq!((older, claimed_by_older, used_by_older, used), (1, 300, 200, 207));
        assert!(!killed.path.exists());
    }
}
