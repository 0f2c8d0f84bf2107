//! A pseudo-terminal. With one for its standard error, a compiler decides on colour as it always does.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

/// Gives the end to read from, and the end for the program. Bytes pass through unchanged.
pub fn open() -> io::Result<(File, File)> {
    let open =
        |path| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path);
    let ours = open("/dev/ptmx")?;
    let mut name = [0_u8; 64];
    // SAFETY: the descriptor is open, and no more than `name.len()` bytes are written to `name`.
    check(unsafe {
        libc::unlockpt(ours.as_raw_fd())
            | libc::ptsname_r(ours.as_raw_fd(), name.as_mut_ptr().cast(), name.len())
    })?;
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    let theirs = open(name.to_str().map_err(io::Error::other)?)?;

    // SAFETY: `termios` is plain numbers, so zero is a valid one. The descriptor is open, and both
    // pointers are to the local.
    check(unsafe {
        let mut modes = std::mem::zeroed::<libc::termios>();
        let read = libc::tcgetattr(theirs.as_raw_fd(), &mut modes);
        modes.c_oflag &= !libc::OPOST;
        read | libc::tcsetattr(theirs.as_raw_fd(), libc::TCSANOW, &modes)
    })?;
    Ok((ours, theirs))
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
