//! Running a kernel on a GPU, and checking what it computes. This runs in the child process.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use super::driver::{DriverApi, call};
use super::failure::ProbeFailure;

const PTX: &str = include_str!("kernel.ptx");
const THREADS: u32 = 32;

type Handle = *mut c_void;

/// Runs the test kernel on one GPU. `index` counts the visible GPUs, in the driver's order.
pub fn run_on(api: &DriverApi, index: usize) -> Result<(), ProbeFailure> {
    let gone = || ProbeFailure::NotRun(format!("GPU {index} is no longer listed"));
    let (device, mut context) = (*api.start()?.get(index).ok_or_else(gone)?, null_mut());
    // SAFETY: these are the signatures in `cuda.h`. The context is freed when the process exits.
    unsafe {
        call!(api, "cuDevicePrimaryCtxRetain", &mut context => *mut Handle, device => c_int)?;
        call!(api, "cuCtxSetCurrent", context => Handle)?;
    }
    run(api, api.capability(device)?)
}

/// Runs the kernel in the current context.
fn run(api: &DriverApi, gpu: u32) -> Result<(), ProbeFailure> {
    let ptx = PTX.replace("sm_50", &format!("sm_{}", gpu.min(50)));
    let ptx = CString::new(ptx).expect("the PTX has no null");
    let (mut module, mut function, mut memory) = (null_mut(), null_mut(), 0_u64);
    // The kernel adds the process ID to its results, so that values which an earlier run left in
    // GPU memory cannot pass the check.
    let (mut offset, mut result) = (std::process::id(), [0_u32; THREADS as usize]);
    let size = size_of_val(&result);
    // SAFETY: these are the signatures in `cuda.h`. The arguments are those that the PTX declares,
    // and both buffers hold `size` bytes.
    unsafe {
        call!(api, "cuModuleLoadData", &mut module => *mut Handle, ptx.as_ptr() => *const c_char)?;
        call!(
            api, "cuModuleGetFunction",
            &mut function => *mut Handle, module => Handle, c"square".as_ptr() => *const c_char
        )?;
        call!(api, "cuMemAlloc_v2", &mut memory => *mut u64, size => usize)?;
        let mut arguments: [Handle; 2] = [(&raw mut memory).cast(), (&raw mut offset).cast()];
        call!(
            api, "cuLaunchKernel", function => Handle,
            1 => c_uint, 1 => c_uint, 1 => c_uint, THREADS => c_uint, 1 => c_uint, 1 => c_uint,
            0 => c_uint, null_mut() => Handle,
            arguments.as_mut_ptr() => *mut Handle, null_mut() => *mut Handle
        )?;
        call!(api, "cuCtxSynchronize")?;
        call!(
            api, "cuMemcpyDtoH_v2", result.as_mut_ptr() => *mut u32, memory => u64, size => usize
        )?;
    }
    let expected = (0..THREADS).map(|thread| offset.wrapping_add(thread * thread));
    if expected.eq(result) { Ok(()) } else { Err(ProbeFailure::WrongResult) }
}
