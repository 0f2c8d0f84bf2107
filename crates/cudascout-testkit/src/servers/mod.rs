//! Real servers for a remote cache. Each listens only on loopback, and is killed on drop.

mod buildbox;
mod nginx;
mod seaweedfs;

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use self::buildbox::Buildbox;
pub use self::nginx::{Nginx, PASSWORD, TOKEN};
pub use self::seaweedfs::SeaweedFs;
use crate::{TempDir, files_below};

/// The zstd magic number. It tells archives of results from index files, which start with a digest.
const ZSTD: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The environment variables that configure a remote cache.
pub type Variables = Vec<(&'static str, String)>;

/// What a test can do to any remote cache server, such as nginx or an S3 server.
pub trait Server {
    /// Returns the variables that select the cache called `name` on this server.
    fn variables(&self, name: &str) -> Variables;

    fn process(&self) -> &Process;

    /// Replaces each archive of results with what `change` returns, or deletes it for `None`.
    fn change_archives(&self, change: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>);
}

/// A server's process group and its temporary folder.
pub struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    /// Starts the server, and waits until it listens on `port`.
    fn start(command: &mut Command, folder: TempDir, port: u16) -> Self {
        let log = File::create(folder.path().join("log")).unwrap();
        command.current_dir(folder.path()).stdin(Stdio::null()).process_group(0);
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let process =
            Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), folder };
        process.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        process
    }

    /// Returns the process group ID, for `kill -- -GROUP`.
    pub fn group(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, such as `libc::SIGSTOP`, to the whole group.
    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: the call takes only integers. The child has not been reaped, so its group ID
        // cannot have been reused.
        unsafe { libc::killpg(self.group() as libc::pid_t, signal) };
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn wait_until(&self, is_ready: impl Fn() -> bool) {
        let start = Instant::now();
        while !is_ready() {
            let log = || fs::read_to_string(self.path("log")).unwrap_or_default();
            assert!(
                start.elapsed() < Duration::from_secs(180),
                "the server did not start:\n{}",
                log()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        _ = self.child.wait();
    }
}

/// Returns distinct ports that are free at the moment.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

/// Implements [`Server::change_archives`] for a server that keeps each archive in a file below
/// `folder`.
pub fn change_archives_below(folder: &Path, change: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>) {
    for path in files_below(folder) {
        let bytes = fs::read(&path).unwrap();
        if bytes.starts_with(&ZSTD) {
            fs::remove_file(&path).unwrap();
            change(bytes).inspect(|changed| fs::write(&path, changed).unwrap());
        }
    }
}
