use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

type Program = *mut c_void;
type Texts = *const *const c_char;

unsafe extern "C" {
    fn nvrtcCreateProgram(
        program: &mut Program,
        source: *const c_char,
        name: *const c_char,
        header_count: i32,
        headers: Texts,
        header_names: Texts,
    ) -> i32;
    fn nvrtcCompileProgram(program: Program, option_count: i32, options: Texts) -> i32;
    fn nvrtcGetPTX(program: Program, ptx: *mut u8) -> i32;
}

fn main() {
    let source = c"extern \"C\" __global__ void kernel(float *x) { *x = sinf(*x); }";
    let (mut program, mut ptx) = (null_mut(), vec![0; 1 << 16]);
    // SAFETY: the strings end with a zero, the lists are empty, and this PTX is far below 64 KiB.
    unsafe {
        assert_eq!(nvrtcCreateProgram(&mut program, source.as_ptr(), null(), 0, null(), null()), 0);
        assert_eq!(nvrtcCompileProgram(program, 0, null()), 0);
        assert_eq!(nvrtcGetPTX(program, ptx.as_mut_ptr()), 0);
    }
    println!("{}", CStr::from_bytes_until_nul(&ptx).unwrap().to_string_lossy());
}
