//! Recognises gcc and clang by their file names.

/// Returns whether `file_name` is a name of gcc or clang, such as `c++`, `clang-19` or
/// `x86_64-conda-linux-gnu-gcc`.
pub fn is_host_compiler(file_name: &str) -> bool {
    let is_version = |part: &&str| part.chars().all(|c| c.is_ascii_digit() || c == '.');
    let mut parts = file_name.rsplit('-').skip_while(is_version);
    let is_driver = |name: &str| ["cc", "c++", "gcc", "g++", "clang", "clang++"].contains(&name);
    // The compiler's name may follow a target triple, which has several parts. A prefix of one
    // part, as in `c99-gcc` and `musl-gcc`, marks a different program.
    parts.next().is_some_and(is_driver) && parts.count() != 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_may_have_a_target_and_a_version() {
        for name in ["cc", "g++-12", "clang-19.1", "x86_64-conda-linux-gnu-c++"] {
            assert!(is_host_compiler(name), "{name}");
        }
        for name in ["nvcc", "gcc-ar-12", "clang-format", "c99-gcc", "mpicc", "12", ""] {
            assert!(!is_host_compiler(name), "{name}");
        }
    }
}
