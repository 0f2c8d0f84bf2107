//! Tests NVRTC by compiling a kernel. This runs in the child process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use cudascout_engine::Request;

use super::failure::ProbeFailure;

/// Compiles an empty kernel, for an architecture if one is given. Loading NVRTC is not enough of a
/// test, since it opens its builtins library only when it compiles.
///
/// # Safety
///
/// The NVRTC that `request` finds must be safe to load and call.
pub unsafe fn compile(request: &Request, target: Option<u32>) -> Result<(), ProbeFailure> {
    type CharPtr = *const c_char;
    const KERNEL: &CStr = c"__global__ void kernel() {}";
    let mut program: *mut c_void = null_mut();
    let option = target.map(|target| format!("--gpu-architecture=compute_{target}\0"));
    let options: Vec<CharPtr> = option.iter().map(|option| option.as_ptr().cast()).collect();
    // SAFETY: the caller vouches for NVRTC, and these are the signatures in `nvrtc.h`.
    unsafe {
        let nvrtc = request.load("nvrtc")?;
        let create: unsafe extern "C" fn(
            *mut *mut c_void,
            CharPtr,
            CharPtr,
            c_int,
            *const CharPtr,
            *const CharPtr,
        ) -> c_int = nvrtc.symbol("nvrtcCreateProgram")?;
        let compile: unsafe extern "C" fn(*mut c_void, c_int, *const CharPtr) -> c_int =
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
