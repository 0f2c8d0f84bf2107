//! Runs three kernels and checks their results, or says that there is no device to run them on.

use std::ffi::c_int;

use cudart_sys::{MEMCPY_DEFAULT, SUCCESS, cudaFree, cudaMalloc, cudaMemcpy};
use kernel_abi::Floats;

unsafe extern "C" {
    fn vector_add(a: Floats, b: Floats, sum: Floats) -> c_int;
    fn saxpy(a: f32, x: Floats, y: Floats) -> c_int;
    fn reduce(values: Floats, total: Floats) -> c_int;
}

fn main() {
    let (mut version, mut devices) = (0, 0);
    cudart_sys::cudaRuntimeGetVersion(&mut version);
    println!("CUDA runtime {}.{}", version / 1000, version % 1000 / 10);
    if cudart_sys::cudaGetDeviceCount(&mut devices) != SUCCESS || devices == 0 {
        return println!("there is no device, so the kernels were built but not run");
    }

    // Whole numbers this small are exact as floats, in whatever order they are added.
    let times = |factor: f32| (0..1000).map(|n| factor * n as f32).collect::<Vec<_>>();
    let [x, y, sum, total] =
        [times(1.0), times(2.0), times(0.0), vec![0.0]].map(|v| OnDevice::from(&*v));
    // SAFETY: each buffer is alive, and as long as it says.
    unsafe {
        check(vector_add(x.0, y.0, sum.0));
        check(saxpy(3.0, x.0, y.0));
        check(reduce(x.0, total.0));
    }
    assert_eq!(sum.to_vec(), times(3.0));
    assert_eq!(y.to_vec(), times(5.0));
    assert_eq!(total.to_vec(), [499_500.0]);
    println!("vector_add, saxpy and reduce gave the right results");
}

#[track_caller]
fn check(status: c_int) {
    assert_eq!(status, SUCCESS, "CUDA gave an error");
}

struct OnDevice(Floats);

impl From<&[f32]> for OnDevice {
    fn from(values: &[f32]) -> Self {
        let mut data = std::ptr::null_mut();
        check(cudaMalloc(&mut data, size_of_val(values)));
        // SAFETY: both buffers have this size.
        check(unsafe {
            cudaMemcpy(data, values.as_ptr().cast(), size_of_val(values), MEMCPY_DEFAULT)
        });
        Self(Floats { data: data.cast(), len: values.len() })
    }
}

impl OnDevice {
    fn to_vec(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.0.len];
        let bytes = size_of_val(values.as_slice());
        // SAFETY: both buffers have this size. The copy waits for the kernels before it.
        check(unsafe {
            cudaMemcpy(values.as_mut_ptr().cast(), self.0.data.cast(), bytes, MEMCPY_DEFAULT)
        });
        values
    }
}

impl Drop for OnDevice {
    fn drop(&mut self) {
        // SAFETY: the memory came from `cudaMalloc`, and is freed once.
        unsafe { cudaFree(self.0.data.cast()) };
    }
}
