//! Detecting a clash between glibc and CUDA's headers. Newer glibcs declare math functions that
//! older toolkits declare differently, and then no `.cu` file compiles.

use std::path::Path;

use cudascout_base::{System, files};

/// A function that glibc 2.41 added and one that 2.42 added. Each is paired with a macro that
/// appears only in CUDA headers that have the fix.
const CLASHES: [(&str, &str); 2] =
    [("sinpi", "__NV_GLIBC_PROVIDES_IEC_60559_FUNCS"), ("rsqrt", "_NV_RSQRT_SPECIFIER")];

/// Returns the name of a function that the system's `math.h` and the toolkit's headers in `include`
/// declare differently, if there is one.
pub fn clash(system: &System, include: &Path) -> Option<&'static str> {
    let folders = [format!("/usr/include/{}", system.host().triplet()), "/usr/include".to_owned()];
    let read = |folder| files::read_text(&system.under_sysroot(folder).join("bits/mathcalls.h"));
    let glibc_header = folders.iter().find_map(read)?;
    let declared =
        CLASHES.iter().filter(|(function, _)| glibc_header.contains(&format!("({function},")));
    let mut declared = declared.peekable();
    declared.peek()?;
    let cuda_header = files::read_text(&include.join("crt/math_functions.h"))?;
    declared.find(|(_, fix_macro)| !cuda_header.contains(fix_macro)).map(|(function, _)| *function)
}
