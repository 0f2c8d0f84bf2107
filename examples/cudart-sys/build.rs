fn main() -> Result<(), cudascout_build::Error> {
    cudascout_build::Link::new().libs(["cudart"]).emit()?;
    Ok(())
}
