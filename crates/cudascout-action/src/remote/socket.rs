//! Connecting to the relay, the background process that talks to the remote cache, and starting one
//! if none is running.
//!
//! `cudascout run` starts a relay for its own build. A compile outside `run` uses a *shared* relay,
//! which the first such compile starts, and which exits when idle. A compile inside `run` also uses
//! a shared relay if the build has changed the remote's settings. That relay's socket is in the
//! same folder as the build's own, so that `run` waits for its uploads too.
//!
//! The process that starts a relay binds the socket, and passes it to the relay as standard input,
//! so that no client has to wait for the relay to be ready.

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

/// Prefixes of the environment variables that a shared relay depends on, besides
/// `CUDASCOUT_REMOTE*`. A compile with a different value for any of them gets a different relay, so
/// that a corrected password takes effect at once.
const SHARED_RELAY_VARIABLES: [&str; 14] = [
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
/// The suffix of the file name of each Unix socket through which compiles reach a relay, the
/// process that talks to the remote cache.
const SOCKET_SUFFIX: &str = ".socket";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Binds the socket for a build's own relay in `folder`, which [`vars::RELAY`] will name. Returns
/// the listener, and a connection to it.
pub fn bind_for_build(folder: &Path, system: &System) -> io::Result<(UnixListener, UnixStream)> {
    let name = socket_name(system, &[]);
    let listener = with_short_path(folder, &name, UnixListener::bind)?;
    Ok((listener, with_short_path(folder, &name, UnixStream::connect)?))
}

/// Connects to every relay that has a socket in a build's `folder`, except the build's own.
pub fn connect_to_others(folder: &Path, system: &System) -> Vec<UnixStream> {
    let own_socket = socket_name(system, &[]);
    let names = files::names(folder, |name| name.ends_with(SOCKET_SUFFIX) && name != own_socket)
        .unwrap_or_default();
    names.iter().flat_map(|name| with_short_path(folder, name, UnixStream::connect)).collect()
}

/// Sets up a relay's command to receive `listener` as standard input. The relay gets its own
/// process group, so that it survives a Ctrl-C that the build itself survives.
pub fn pass_listener(command: &mut Command, listener: UnixListener) -> &mut Command {
    command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).process_group(0)
}

/// Sends a request, and waits for the reply. Returns an error if `should_stop` returns `true`
/// first.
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

/// Connects to the build's own relay, or else to a shared relay, which it starts if needed.
pub(super) fn connect(system: &System) -> io::Result<UnixStream> {
    if let Some(folder) = system.var(vars::RELAY)
        && let Ok(stream) =
            with_short_path(folder.as_ref(), &socket_name(system, &[]), UnixStream::connect)
    {
        return Ok(stream);
    }
    let command_line = system
        .var(vars::RELAY_COMMAND)
        .and_then(|command_line| shlex::split(command_line.to_str()?));
    let Some((program, args)) = command_line.as_deref().and_then(<[String]>::split_first) else {
        return Err(io::Error::other(
            "a build script can reach the remote cache only under `cudascout run`",
        ));
    };
    let build_folder = system.var(vars::RELAY).map(PathBuf::from).filter(|folder| folder.is_dir());
    let folder = build_folder.map_or_else(shared_folder, Ok)?;
    let name = socket_name(system, &SHARED_RELAY_VARIABLES);
    let _start_lock = Lock::wait_for(&folder.join("lock")).map_err(io::Error::other)?;
    with_short_path(&folder, &name, UnixStream::connect).or_else(|_| {
        _ = fs::remove_file(folder.join(&name));
        let listener = with_short_path(&folder, &name, UnixListener::bind)?;
        let mut relay = system.command(program);
        relay.args(args).arg("--shared").arg(folder.join(&name)).stderr(Stdio::null());
        close_inherited_files(pass_listener(&mut relay, listener)).spawn()?;
        with_short_path(&folder, &name, UnixStream::connect)
    })
}

/// Returns a socket's file name, which is a hash of the remote's settings and of `more_variables`.
/// A build may change those settings for one command, which then needs a different relay.
fn socket_name(system: &System, more_variables: &[&str]) -> String {
    let prefixes = [&[vars::REMOTE], more_variables].concat();
    let settings = system.vars().filter(|(name, _)| {
        prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    let mut description = format!("{:?}", Vec::from_iter(settings));
    // A shared relay resolves relative paths against the working directory of the compile that
    // started it, so the absolute paths are hashed too.
    if !more_variables.is_empty() {
        let files = [vars::REMOTE_CA, vars::REMOTE_CERTIFICATE, vars::REMOTE_KEY];
        let paths = files.iter().filter_map(|name| system.path_var(name));
        description.extend(paths.map(|path| files::absolute(&path).display().to_string()));
    }
    format!("{:.32}{SOCKET_SUFFIX}", Digest::of(description))
}

/// Returns the folder for the sockets of the user's shared relays, creating it if needed. It must
/// be private, since anyone who can connect to a relay can use the user's credentials.
fn shared_folder() -> io::Result<PathBuf> {
    // SAFETY: `geteuid` takes nothing, and cannot fail.
    let name = format!("cudascout-relays-{}", unsafe { libc::geteuid() });
    let folder = files::absolute(&std::env::temp_dir()).join(name);
    _ = DirBuilder::new().mode(0o700).create(&folder);
    let entry = folder.symlink_metadata()?;
    if entry.is_dir() && files::is_owned_by_user(&entry) && entry.permissions().mode() & 0o077 == 0
    {
        Ok(folder)
    } else {
        Err(io::Error::other(format!(
            "{} must be a folder that you own and that no other user can access",
            folder.display()
        )))
    }
}

/// Calls `open` with a short path to the socket `name` in `folder`. A socket's path may have only
/// 107 bytes, so the folder is reached through `/proc/self/fd`.
fn with_short_path<T>(
    folder: &Path,
    name: &str,
    open: fn(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into())
}

/// Makes `command` close every inherited file descriptor above standard error. A shared relay
/// outlives the compile that starts it, and must not keep a build's pipes or locks open.
fn close_inherited_files(command: &mut Command) -> &mut Command {
    let close = || {
        // SAFETY: this system call takes only integers. It only marks the descriptors, which `exec`
        // then closes.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        Ok(())
    };
    // SAFETY: between `fork` and `exec`, the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(close) }
}
