//! Asking the driver. This runs in the child process.

use std::ffi::c_int;

use cudascout_engine::Request;

use super::failure::{ProbeFailure, check};

const NO_DEVICE: c_int = 100;

/// The compute capability of each GPU, such as 86.
///
/// # Safety
///
/// The driver must be sound to run.
pub unsafe fn list_gpus(request: &Request) -> Result<Vec<u32>, ProbeFailure> {
    const MAJOR_AND_MINOR: [c_int; 2] = [75, 76];
    // SAFETY: the caller vouches for the driver, and these are the signatures in `cuda.h`.
    unsafe {
        let driver = request.load("cuda")?;
        match driver.symbol::<unsafe extern "C" fn(u32) -> c_int>("cuInit")?(0) {
            NO_DEVICE => return Ok(Vec::new()),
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
        let mut gpus = Vec::new();
        for device in 0..count {
            let mut number = 0;
            for which in MAJOR_AND_MINOR {
                let mut value = 0;
                check("cuDeviceGetAttribute", attribute(&mut value, which, device))?;
                number = number * 10 + value.unsigned_abs();
            }
            gpus.push(number);
        }
        Ok(gpus)
    }
}
