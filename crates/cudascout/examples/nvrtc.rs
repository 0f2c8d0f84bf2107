//! Finds NVRTC, loads it, and compiles a kernel to PTX. It needs no GPU.

use std::error::Error;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use cudascout::{Library, Request};

const KERNEL: &CStr = cr#"
extern "C" __global__ void saxpy(float a, const float *x, float *y) {
    y[threadIdx.x] += a * x[threadIdx.x];
}"#;

type Program = *mut c_void;
type Text = *const c_char;
type Create =
    unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const Text) -> c_int;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetText = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

fn main() -> Result<(), Box<dyn Error>> {
    let toolkit = Request::new().need("nvrtc").find()?;
    // SAFETY: NVRTC's initialisers are sound.
    let nvrtc = unsafe { toolkit.load("nvrtc") }?;
    eprintln!("loaded {}", nvrtc.path().display());
    print!("{}", compile(&nvrtc)?);
    Ok(())
}

/// Compiles the kernel with NVRTC, and returns its PTX.
pub fn compile(nvrtc: &Library) -> Result<String, Box<dyn Error>> {
    let check =
        |status| if status == 0 { Ok(()) } else { Err(format!("NVRTC gave status {status}")) };
    let (mut program, mut size) = (null_mut(), 0);
    // SAFETY: the types are those in `nvrtc.h`, and the buffer has the size that NVRTC asks for.
    let ptx = unsafe {
        let create: Create = nvrtc.symbol("nvrtcCreateProgram")?;
        check(create(&mut program, KERNEL.as_ptr(), c"saxpy.cu".as_ptr(), 0, null(), null()))?;
        check(nvrtc.symbol::<Compile>("nvrtcCompileProgram")?(program, 0, null()))?;
        check(nvrtc.symbol::<GetSize>("nvrtcGetPTXSize")?(program, &mut size))?;
        let mut ptx = vec![0; size];
        check(nvrtc.symbol::<GetText>("nvrtcGetPTX")?(program, ptx.as_mut_ptr()))?;
        check(nvrtc.symbol::<Destroy>("nvrtcDestroyProgram")?(&mut program))?;
        ptx
    };
    Ok(CStr::from_bytes_until_nul(&ptx)?.to_str()?.to_owned())
}
