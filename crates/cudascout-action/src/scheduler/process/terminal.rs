//! Opening a pseudo-terminal. With one as its standard error, a compiler chooses colours just as it
//! would on the user's terminal.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

/// Opens a pseudo-terminal, and returns the end to read from and the end for the program to write
/// to. Output processing is turned off, so bytes pass through unchanged.
pub fn open() -> io::Result<(File, File)> {
    let open =
        |path| File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path);
    let reader = open("/dev/ptmx")?;
    let mut name = [0_u8; 64];
    // SAFETY: the descriptor is open, and no more than `name.len()` bytes are written to `name`.
    check(unsafe {
        libc::unlockpt(reader.as_raw_fd())
            | libc::ptsname_r(reader.as_raw_fd(), name.as_mut_ptr().cast(), name.len())
    })?;
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    let writer = open(name.to_str().map_err(io::Error::other)?)?;

    // SAFETY: `termios` has only integer fields, so all zeroes is a valid value. The descriptor is
    // open, and both pointers point to the local `modes`.
    check(unsafe {
        let mut modes = std::mem::zeroed::<libc::termios>();
        let read = libc::tcgetattr(writer.as_raw_fd(), &mut modes);
        modes.c_oflag &= !libc::OPOST;
        read | libc::tcsetattr(writer.as_raw_fd(), libc::TCSANOW, &modes)
    })?;
    Ok((reader, writer))
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
