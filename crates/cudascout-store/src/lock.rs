//! An exclusive lock between processes, which also works on file systems without `flock`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use cudascout_base::Context;
use cudascout_base::Result;

const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// If a `.lease` file, the substitute for `flock`, is not touched for this long, the process that
/// holds the lock is assumed to be dead.
const EXPIRY: Duration = Duration::from_secs(20);

/// An exclusive file lock, held until this value is dropped or the process dies.
pub struct Lock {
    file: File,
    _lease: Option<Lease>,
}

impl Lock {
    /// Blocks until the file at `path` is locked. The file and its folder are created if needed.
    pub fn wait_for(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).cannot("create", folder)?;
        let file = open(path).cannot("create", path)?;
        // Fall back to a lease file where there is no `flock`. Lustre is often mounted without it.
        let lease = file.lock().is_err().then(|| Lease::wait_for(path, EXPIRY));
        Ok(Self { file, _lease: lease.transpose().cannot("lock", path)? })
    }

    /// Returns the locked file, which is open for reading and writing.
    pub fn file(&self) -> &File {
        &self.file
    }
}

/// Opens or creates a lock file. It is opened for reading too, because a write-only open would
/// block if the path were a FIFO.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).read(true).write(true).open(path)
}

/// A substitute for `flock`: a `.lease` file beside the lock file, which exists while a process
/// holds the lock. The holder keeps updating its modification time, to show that it is alive.
struct Lease {
    path: PathBuf,
    /// Dropping this sender ends the thread that renews the lease.
    _held: Sender<()>,
}

impl Lease {
    fn wait_for(lock: &Path, expiry: Duration) -> io::Result<Self> {
        let path = lock.with_extension("lease");
        // The holder may be on a machine whose clock is off, so we only check whether the
        // modification time changes, and never compare it with our own clock.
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
            thread::sleep(RETRY_INTERVAL);
        };
        let (held, released) = mpsc::channel();
        thread::spawn(move || {
            while released.recv_timeout(RENEWAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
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
        drop(Lease::wait_for(&lock, RETRY_INTERVAL).unwrap());

        let add_one = || {
            let _lease = Lease::wait_for(&lock, EXPIRY).unwrap();
            let so_far = fs::read_to_string(&count).unwrap_or_default();
            thread::sleep(RETRY_INTERVAL);
            fs::write(&count, so_far + "1").unwrap();
        };
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(add_one)));
        assert_eq!(fs::read_to_string(count).unwrap(), "1111");
    }
}
