//! Asking the driver for its version and its GPUs. This runs in the child process.

use std::ffi::{CStr, c_char, c_int, c_uint};

use cudascout_base::Version;
use cudascout_engine::{Library, Request};
use cudascout_hardware::Gpu;
use serde::{Deserialize, Serialize};

use super::failure::ProbeFailure;

const COMPUTE_MODE: c_int = 20;
const PROHIBITED: u32 = 2;
const COMPUTE_MAJOR: c_int = 75;
const COMPUTE_MINOR: c_int = 76;

/// The driver's CUDA version and its GPUs, as the driver reports them.
#[derive(Serialize, Deserialize)]
pub struct DriverReport {
    /// The driver's CUDA version, such as 12040 for 12.4. It is known even if `cuInit` fails.
    cuda: Option<u32>,
    /// The compute capability and the name of each visible GPU.
    gpus: Result<Vec<(u32, Option<String>)>, ProbeFailure>,
    /// The indices of the GPUs whose compute mode is "prohibited".
    pub prohibited: Vec<usize>,
}

impl DriverReport {
    pub fn failed(failure: ProbeFailure) -> Self {
        Self { cuda: None, gpus: Err(failure), prohibited: Vec::new() }
    }

    pub fn cuda(&self) -> Option<Version> {
        self.cuda.filter(|cuda| *cuda > 0).map(Version::of_cuda_number)
    }

    pub fn gpus(&self) -> Result<Vec<Gpu>, &ProbeFailure> {
        let gpu =
            |(number, name): &(u32, Option<String>)| Gpu { name: name.clone(), ..Gpu::of(*number) };
        Ok(self.gpus.as_ref()?.iter().map(gpu).collect())
    }
}

/// The loaded driver library. Whoever calls [`DriverApi::load`] vouches that it is safe to run.
pub struct DriverApi(Library);

/// Calls a driver function and checks its return code. Each argument is written `value => C type`.
macro_rules! call {
    ($api:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        ($api.function::<unsafe extern "C" fn($($type),*) -> std::ffi::c_int>($name))
            .and_then(|function| $api.check($name, function($($argument),*)))
    };
}
pub(super) use call;

impl DriverApi {
    /// # Safety
    ///
    /// The driver that `request` finds must be safe to load and call.
    pub unsafe fn load(request: &Request) -> Result<Self, ProbeFailure> {
        // SAFETY: this function requires the same guarantee from its caller.
        Ok(Self(unsafe { request.load("cuda") }?))
    }

    pub fn report(&self) -> DriverReport {
        let mut cuda = 0;
        // SAFETY: this is the signature in `cuda.h`.
        let version_status = unsafe { call!(self, "cuDriverGetVersion", &mut cuda => *mut c_int) };
        let describe = |devices: Vec<c_int>| {
            devices
                .into_iter()
                .map(|device| Ok((self.capability(device)?, self.name(device))))
                .collect()
        };
        let devices = self.start();
        let modes = devices.iter().flatten().map(|device| self.attribute(*device, COMPUTE_MODE));
        DriverReport {
            cuda: version_status.ok().map(|()| cuda.unsigned_abs()),
            prohibited: modes
                .enumerate()
                .filter(|(_, mode)| *mode == Ok(PROHIBITED))
                .map(|(index, _)| index)
                .collect(),
            gpus: devices.and_then(describe),
        }
    }

    /// Initialises the driver, and returns a handle for each visible GPU.
    pub fn start(&self) -> Result<Vec<c_int>, ProbeFailure> {
        let mut count = 0;
        // SAFETY: these are the signatures in `cuda.h`, and each pointer is to a live number.
        unsafe {
            call!(self, "cuInit", 0 => c_uint)?;
            call!(self, "cuDeviceGetCount", &mut count => *mut c_int)?;
            let handle = |ordinal| {
                let mut device = 0;
                call!(self, "cuDeviceGet", &mut device => *mut c_int, ordinal => c_int)
                    .map(|()| device)
            };
            (0..count).map(handle).collect()
        }
    }

    pub fn capability(&self, device: c_int) -> Result<u32, ProbeFailure> {
        Ok(self.attribute(device, COMPUTE_MAJOR)? * 10 + self.attribute(device, COMPUTE_MINOR)?)
    }

    fn attribute(&self, device: c_int, which: c_int) -> Result<u32, ProbeFailure> {
        let mut value = 0;
        // SAFETY: this is the signature in `cuda.h`.
        unsafe {
            call!(
                self, "cuDeviceGetAttribute",
                &mut value => *mut c_int, which => c_int, device => c_int
            )
        }?;
        Ok(value.unsigned_abs())
    }

    fn name(&self, device: c_int) -> Option<String> {
        let mut name = [0_u8; 256];
        // SAFETY: this is the signature in `cuda.h`, and the length is that of the buffer.
        unsafe {
            call!(
                self, "cuDeviceGetName",
                name.as_mut_ptr() => *mut u8, name.len() as c_int => c_int, device => c_int
            )
        }
        .ok()?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    /// # Safety
    ///
    /// `T` must be the function's true type.
    pub unsafe fn function<T: Copy>(&self, name: &str) -> Result<T, ProbeFailure> {
        // SAFETY: this function requires the same guarantee from its caller.
        Ok(unsafe { self.0.symbol(name) }?)
    }

    /// Turns the return code of a driver function into a `Result`.
    pub fn check(&self, function: &str, code: c_int) -> Result<(), ProbeFailure> {
        match code {
            0 => Ok(()),
            _ => Err(ProbeFailure::Status {
                function: function.to_owned(),
                code,
                name: self.error_name(code),
            }),
        }
    }

    /// Asks the driver for an error code's name, since it knows codes that are newer than the
    /// catalog.
    fn error_name(&self, code: c_int) -> Option<String> {
        let mut name = std::ptr::null();
        // SAFETY: this is the signature in `cuda.h`. It sets `name` to a static C string, or to
        // null.
        unsafe {
            self.function::<unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int>(
                "cuGetErrorName",
            )
            .ok()?(code, &mut name);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }
}
