//! Types that Rust and CUDA C++ share. `include/kernel_abi.h` has their twins.

/// Floats in device memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Floats {
    pub data: *mut f32,
    pub len: usize,
}

const _: () = assert!(size_of::<Floats>() == 16 && std::mem::offset_of!(Floats, len) == 8);
