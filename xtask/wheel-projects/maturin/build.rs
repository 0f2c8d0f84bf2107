fn main() {
    cc::Build::new()
        .cuda(true)
        .cudart("shared")
        .warnings(false)
        .file("../probe.cu")
        .compile("probe");
    println!("cargo::rustc-link-lib=cublas");
    println!("cargo::rustc-link-lib=nccl");
}
