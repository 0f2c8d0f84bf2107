const MAJOR_VERSION: i32 = 0;

unsafe extern "C" {
    safe fn cublasGetProperty(property: i32, value: &mut i32) -> i32;
    safe fn cusolverGetProperty(property: i32, value: &mut i32) -> i32;
}

fn main() {
    let (mut blas, mut solver) = (0, 0);
    cublasGetProperty(MAJOR_VERSION, &mut blas);
    cusolverGetProperty(MAJOR_VERSION, &mut solver);
    println!("cuBLAS {blas}\ncuSOLVER {solver}");
}
