//! The sole right to change something, among processes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use cudascout_base::Context;
use cudascout_base::Result;

const BETWEEN_TRIES: Duration = Duration::from_millis(10);
const BETWEEN_RENEWALS: Duration = Duration::from_secs(1);
/// The holder of a lease that goes this long without renewal is taken to be dead.
const EXPIRY: Duration = Duration::from_secs(20);

/// A lock, held until this is dropped or the process dies.
pub struct Lock {
    file: File,
    _lease: Option<Lease>,
}

impl Lock {
    /// Waits for the lock on the file at `path`, which is made if it is not there.
    pub fn wait_for(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).cannot("create", folder)?;
        let file = open(path).cannot("create", path)?;
        // Some file systems have no `flock`. Lustre is often mounted so.
        let lease = file.lock().is_err().then(|| Lease::wait_for(path, EXPIRY));
        Ok(Self { file, _lease: lease.transpose().cannot("lock", path)? })
    }

    /// The locked file, open for reading and writing.
    pub fn file(&self) -> &File {
        &self.file
    }
}

/// Opens a file to lock. For reading too, since opening a FIFO only to write would block.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).read(true).write(true).open(path)
}

/// A file beside the lock's, which exists while someone holds the lock. The holder keeps changing its
/// modification time, to show that it is alive.
struct Lease {
    path: PathBuf,
    /// Dropping it ends the thread that renews the lease.
    _held: Sender<()>,
}

impl Lease {
    fn wait_for(lock: &Path, expiry: Duration) -> io::Result<Self> {
        let path = lock.with_extension("lease");
        // Another machine's clock may be off, so the time only counts as changed or not.
        let (mut renewed, mut unchanged_since) = (None, Instant::now());
        let file = loop {
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => break created?,
            }
            let modified = path.metadata().and_then(|lease| lease.modified()).ok();
            if modified != renewed {
                (renewed, unchanged_since) = (modified, Instant::now());
            } else if unchanged_since.elapsed() > expiry {
                _ = fs::remove_file(&path);
            }
            thread::sleep(BETWEEN_TRIES);
        };
        let (held, released) = mpsc::channel();
        thread::spawn(move || {
            while released.recv_timeout(BETWEEN_RENEWALS) == Err(RecvTimeoutError::Timeout) {
                _ = file.set_modified(SystemTime::now());
            }
        });
        Ok(Self { path, _held: held })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_lease_has_one_holder_at_a_time_and_a_dead_holders_expires() {
        let folder = cudascout_testkit::scratch();
        let (lock, count) = (folder.path().join("lock"), folder.path().join("count"));
        fs::write(lock.with_extension("lease"), "").unwrap();
        drop(Lease::wait_for(&lock, BETWEEN_TRIES).unwrap());

        let add_one = || {
            let _lease = Lease::wait_for(&lock, EXPIRY).unwrap();
            let so_far = fs::read_to_string(&count).unwrap_or_default();
            thread::sleep(BETWEEN_TRIES);
            fs::write(&count, so_far + "1").unwrap();
        };
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(add_one)));
        assert_eq!(fs::read_to_string(count).unwrap(), "1111");
    }
}
