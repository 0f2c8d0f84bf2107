fn main() {
    // Dependants see this as `DEP_KERNEL_ABI_INCLUDE`.
    println!("cargo::metadata=include={}/include", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
