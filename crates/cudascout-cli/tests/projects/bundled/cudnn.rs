use std::ffi::c_void;

unsafe extern "C" {
    safe fn cudnnGetVersion() -> usize;
    safe fn cudnnCreateTensorDescriptor(descriptor: &mut *mut c_void) -> i32;
}

fn main() {
    let status = cudnnCreateTensorDescriptor(&mut std::ptr::null_mut());
    println!("cuDNN {}, a descriptor: {status}", cudnnGetVersion() / 10000);
}
