unsafe extern "C" {
    safe fn cudaRuntimeGetVersion(version: &mut i32) -> i32;
}

fn main() {
    let mut version = 0;
    cudaRuntimeGetVersion(&mut version);
    println!("runtime {version}");
}
