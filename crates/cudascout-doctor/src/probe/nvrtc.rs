//! Trying NVRTC. This runs in the child process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use cudascout_engine::Request;

use super::failure::ProbeFailure;

/// Compiles an empty kernel, for an architecture if one is given. That is what makes NVRTC
/// open its builtins.
///
/// # Safety
///
/// NVRTC must be sound to run.
pub unsafe fn compile(request: &Request, target: Option<u32>) -> Result<(), ProbeFailure> {
    type Text = *const c_char;
    const KERNEL: &CStr = c"__global__ void kernel() {}";
    let mut program: *mut c_void = null_mut();
    let option = target.map(|target| format!("--gpu-architecture=compute_{target}\0"));
    let options: Vec<Text> = option.iter().map(|option| option.as_ptr().cast()).collect();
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
        check("nvrtcCompileProgram", compile(program, options.len() as c_int, options.as_ptr()))
    }
}

fn check(function: &str, code: c_int) -> Result<(), ProbeFailure> {
    let failure = || ProbeFailure::Status { function: function.to_owned(), code, name: None };
    if code == 0 { Ok(()) } else { Err(failure()) }
}
