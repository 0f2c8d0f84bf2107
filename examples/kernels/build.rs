fn main() -> Result<(), cudascout_build::Error> {
    cudascout_build::Kernels::new()
        .cuda(">=12")
        .dir("kernels")
        .include_from("kernel_abi")
        .flag("--expt-relaxed-constexpr")
        .library("kernels")?;
    Ok(())
}
