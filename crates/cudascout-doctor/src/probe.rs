//! Whatever loads a library runs in a child process, since a library may crash or hang.

use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use cudascout_base::{Error, ErrorKind, Result};
use cudascout_engine::Request;
use cudascout_engine::prelude::*;

/// A driver may take seconds to wake many GPUs.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const NO_DEVICE: c_int = 100;

/// The command line that makes a new process call [`run_probe`], once the probe's name is added.
pub struct Prober(pub Vec<OsString>);

impl Prober {
    /// What the probe printed, or how it failed.
    pub(crate) fn ask(&self, probe: &str) -> Result<String, String> {
        let failed = |error: std::io::Error| format!("could not be run: {error}");
        // A file, since a pipe would stay open in whatever a hung library started.
        let mut log = tempfile::tempfile().map_err(failed)?;
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]).arg(probe).stdin(Stdio::null()).stderr(Stdio::null());
        let mut child = command.stdout(log.try_clone().map_err(failed)?).spawn().map_err(failed)?;
        let start = Instant::now();
        let status = loop {
            match child.try_wait().map_err(failed)? {
                Some(status) => break status,
                None if start.elapsed() < TIME_LIMIT => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                None => {
                    // A process that is stuck in the driver may never die, so it is not waited for.
                    _ = child.kill();
                    return Err(format!("gave no answer in {} seconds", TIME_LIMIT.as_secs()));
                }
            }
        };
        let mut printed = Vec::new();
        log.rewind().and_then(|()| log.read_to_end(&mut printed)).map_err(failed)?;
        let printed = String::from_utf8_lossy(&printed);
        match printed.rsplit_once(ANSWER).map(|(_, answer)| answer.trim().to_owned()) {
            Some(answer) if status.success() => Ok(answer),
            Some(answer) if status.code().is_some() => Err(answer),
            _ => Err(format!("crashed ({status})")),
        }
    }
}

/// Sets the answer apart from what a library prints by itself.
const ANSWER: &str = "cudascout probe:";

/// The child's side: what to print, and whether the probe succeeded.
pub fn run_probe(request: &Request, probe: &str) -> (String, bool) {
    // SAFETY: this process exists to run these libraries, and does nothing else.
    let outcome = unsafe { if probe == "driver" { list_gpus(request) } else { compile(request) } };
    let answer = outcome.as_deref().unwrap_or_else(|error| error.message());
    (format!("\n{ANSWER} {answer}\n"), outcome.is_ok())
}

fn check(function: &str, status: c_int) -> Result<()> {
    let meaning = match status {
        0 => return Ok(()),
        34 => ", as a stub does",
        803 => ": the library does not match the kernel module",
        804 => ": this GPU cannot use a compatibility driver",
        _ => "",
    };
    Err(Error::new(ErrorKind::Load, format!("gave error {status} from {function}{meaning}")))
}

/// The compute capability of each GPU, such as `86 90`.
///
/// # Safety
///
/// The driver must be sound to run.
unsafe fn list_gpus(request: &Request) -> Result<String> {
    const MAJOR_AND_MINOR: [c_int; 2] = [75, 76];
    // SAFETY: the caller vouches for the driver, and these are the signatures in `cuda.h`.
    unsafe {
        let driver = request.load("cuda")?;
        match driver.symbol::<unsafe extern "C" fn(u32) -> c_int>("cuInit")?(0) {
            NO_DEVICE => return Ok(String::new()),
            status => check("cuInit", status)?,
        }
        let mut count = 0;
        check(
            "cuDeviceGetCount",
            driver.symbol::<unsafe extern "C" fn(*mut c_int) -> c_int>("cuDeviceGetCount")?(
                &mut count,
            ),
        )?;
        let attribute: unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int =
            driver.symbol("cuDeviceGetAttribute")?;
        let mut gpus = String::new();
        for device in 0..count {
            for which in MAJOR_AND_MINOR {
                let mut value = 0;
                check("cuDeviceGetAttribute", attribute(&mut value, which, device))?;
                gpus += &value.to_string();
            }
            gpus.push(' ');
        }
        Ok(gpus)
    }
}

/// Compiles an empty kernel, which is what makes NVRTC open its builtins.
///
/// # Safety
///
/// NVRTC must be sound to run.
unsafe fn compile(request: &Request) -> Result<String> {
    type Text = *const c_char;
    const KERNEL: &CStr = c"__global__ void kernel() {}";
    let mut program: *mut c_void = null_mut();
    // SAFETY: the caller vouches for NVRTC, and these are the signatures in `nvrtc.h`.
    unsafe {
        let nvrtc = request.load("nvrtc")?;
        let create: unsafe extern "C" fn(
            *mut *mut c_void,
            Text,
            Text,
            c_int,
            *const Text,
            *const Text,
        ) -> c_int = nvrtc.symbol("nvrtcCreateProgram")?;
        let compile: unsafe extern "C" fn(*mut c_void, c_int, *const Text) -> c_int =
            nvrtc.symbol("nvrtcCompileProgram")?;
        check(
            "nvrtcCreateProgram",
            create(&mut program, KERNEL.as_ptr(), null(), 0, null(), null()),
        )?;
        check("nvrtcCompileProgram", compile(program, 0, null())).map(|()| String::new())
    }
}
