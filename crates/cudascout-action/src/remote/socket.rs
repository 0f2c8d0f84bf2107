//! Finding the relay's socket, and starting a relay where there is none.
//!
//! `cudascout run` starts a relay for its build. A compile outside `run` uses a *shared* relay, which the first
//! such compile starts, and which ends by itself when idle. So does a compile for which the build has changed the
//! remote's settings; that relay's socket is in the build's folder, so that `run` waits for it too. Whoever starts a relay binds the socket, and hands
//! it over as standard input, so that nobody has to wait for the relay to be ready.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use cudascout_base::{System, files, vars};
use cudascout_store::Lock;

use super::protocol::{self, Reply, Request};
use crate::digest::Digest;

/// Prefixes of the variables that select a shared relay, besides the remote's own. A compile in which one differs
/// gets another shared relay, so that a corrected password counts at once.
const RELAYS_VARIABLES: [&str; 14] = [
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "SSL_CERT_",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "HOME",
    "XDG_CACHE_HOME",
    "CUDASCOUT_CACHE_SIZE",
    vars::DIR,
    vars::LOG,
    vars::RELAY_COMMAND,
];
/// Ends the name of each socket.
const SOCKET: &str = ".socket";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Binds the socket for a build's own relay, in the folder that [`vars::RELAY`] will name. Gives a
/// connection to it too.
pub fn bind_for_build(folder: &Path, system: &System) -> io::Result<(UnixListener, UnixStream)> {
    let name = socket_name(system, &[]);
    let listener = with_short_path(folder, &name, UnixListener::bind)?;
    Ok((listener, with_short_path(folder, &name, UnixStream::connect)?))
}

/// Connects to each shared relay that has its socket in a build's folder.
pub fn connect_to_others(folder: &Path, system: &System) -> Vec<UnixStream> {
    let own = socket_name(system, &[]);
    let names =
        files::names(folder, |name| name.ends_with(SOCKET) && name != own).unwrap_or_default();
    names.iter().flat_map(|name| with_short_path(folder, name, UnixStream::connect)).collect()
}

/// Prepares a relay's command. It is in a process group of its own, so that Ctrl-C for a build that goes
/// on afterwards does not end it.
pub fn hand_over(command: &mut Command, listener: UnixListener) -> &mut Command {
    command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).process_group(0)
}

/// Sends a request, and waits for the reply unless `should_stop` gives `true` first.
pub fn exchange(
    stream: &UnixStream,
    request: &Request,
    parts: &[&[u8]],
    should_stop: &dyn Fn() -> bool,
) -> io::Result<(Reply, Vec<Vec<u8>>)> {
    protocol::send(stream, request, parts)?;
    let mut reader = BufReader::new(stream);
    stream.set_read_timeout(Some(POLL_INTERVAL))?;
    while let Err(error) = reader.fill_buf() {
        let is_waiting =
            matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted);
        if !is_waiting || should_stop() {
            return Err(error);
        }
    }
    stream.set_read_timeout(None)?;
    protocol::receive(reader)
}

/// Connects to the build's own relay, or else to a shared one.
pub(super) fn connect(system: &System) -> io::Result<UnixStream> {
    if let Some(folder) = system.var(vars::RELAY)
        && let Ok(stream) =
            with_short_path(folder.as_ref(), &socket_name(system, &[]), UnixStream::connect)
    {
        return Ok(stream);
    }
    let words = system.var(vars::RELAY_COMMAND).and_then(|words| shlex::split(words.to_str()?));
    let Some((program, args)) = words.as_deref().and_then(<[String]>::split_first) else {
        return Err(io::Error::other("a build script reaches it only under `cudascout run`"));
    };
    let of_build = system.var(vars::RELAY).map(PathBuf::from).filter(|folder| folder.is_dir());
    let folder = of_build.map_or_else(shared_folder, Ok)?;
    let name = socket_name(system, &RELAYS_VARIABLES);
    let _one_starter = Lock::wait_for(&folder.join("lock")).map_err(io::Error::other)?;
    with_short_path(&folder, &name, UnixStream::connect).or_else(|_| {
        _ = fs::remove_file(folder.join(&name));
        let listener = with_short_path(&folder, &name, UnixListener::bind)?;
        let mut relay = system.command(program);
        relay.args(args).arg("--shared").arg(folder.join(&name)).stderr(Stdio::null());
        close_inherited_files(hand_over(&mut relay, listener)).spawn()?;
        with_short_path(&folder, &name, UnixStream::connect)
    })
}

/// A build may change the remote's settings for one of its commands, so a socket is named by them.
fn socket_name(system: &System, more_variables: &[&str]) -> String {
    let starts = [&[vars::REMOTE], more_variables].concat();
    let settings = system.vars().filter(|(name, _)| {
        starts.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    });
    let mut described = format!("{:?}", Vec::from_iter(settings));
    // A shared relay takes a relative path from the folder of the compile that started it.
    if !more_variables.is_empty() {
        let files = [vars::REMOTE_CA, vars::REMOTE_CERTIFICATE, vars::REMOTE_KEY];
        let paths = files.iter().filter_map(|name| system.path_var(name));
        described.extend(paths.map(|path| files::absolute(&path).display().to_string()));
    }
    format!("{:.32}{SOCKET}", Digest::of(described))
}

/// The folder of the user's shared relays. Anyone who could enter it could use the user's credentials.
fn shared_folder() -> io::Result<PathBuf> {
    // SAFETY: `geteuid` takes nothing, and cannot fail.
    let name = format!("cudascout-relays-{}", unsafe { libc::geteuid() });
    let folder = files::absolute(&std::env::temp_dir()).join(name);
    _ = DirBuilder::new().mode(0o700).create(&folder);
    let entry = folder.symlink_metadata()?;
    if entry.is_dir() && files::is_users_own(&entry) && entry.permissions().mode() & 0o077 == 0 {
        Ok(folder)
    } else {
        Err(io::Error::other(format!("{} is not private to you", folder.display())))
    }
}

/// The path of a socket may have only 107 bytes, so its folder is named by an open file.
fn with_short_path<T>(
    folder: &Path,
    name: &str,
    open: fn(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into())
}

/// A shared relay outlives the compile that starts it, and must not hold a build's pipes or locks open.
fn close_inherited_files(command: &mut Command) -> &mut Command {
    let close = || {
        // SAFETY: this system call takes plain numbers. It only marks the files, which `exec` then closes.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        Ok(())
    };
    // SAFETY: between `fork` and `exec` it makes one system call, and allocates nothing.
    unsafe { command.pre_exec(close) }
}
