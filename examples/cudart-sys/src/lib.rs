//! A few functions of the CUDA runtime.
//!
//! ```
//! let mut version = 0;
//! assert_eq!(cudart_sys::cudaRuntimeGetVersion(&mut version), cudart_sys::SUCCESS);
//! assert_eq!(format!("{}.{}", version / 1000, version % 1000 / 10), cudart_sys::RELEASE);
//! ```

use std::ffi::{c_int, c_void};

/// The release that this was built with, such as `13.0`.
pub const RELEASE: &str = env!("CUDASCOUT_CUDA_VERSION");

pub const SUCCESS: c_int = 0;

/// Lets `cudaMemcpy` tell the direction from the pointers.
pub const MEMCPY_DEFAULT: c_int = 4;

unsafe extern "C" {
    pub safe fn cudaRuntimeGetVersion(version: &mut c_int) -> c_int;
    pub safe fn cudaGetDeviceCount(count: &mut c_int) -> c_int;
    pub safe fn cudaMalloc(memory: &mut *mut c_void, bytes: usize) -> c_int;
    pub fn cudaFree(memory: *mut c_void) -> c_int;
    pub fn cudaMemcpy(to: *mut c_void, from: *const c_void, bytes: usize, kind: c_int) -> c_int;
}
