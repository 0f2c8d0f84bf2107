//! Trying NVRTC. This runs in the child process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use cudascout_engine::Request;

use super::failure::{ProbeFailure, check};

/// Compiles an empty kernel, which is what makes NVRTC open its builtins.
///
/// # Safety
///
/// NVRTC must be sound to run.
pub unsafe fn compile(request: &Request) -> Result<(), ProbeFailure> {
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
        check("nvrtcCompileProgram", compile(program, 0, null()))
    }
}
