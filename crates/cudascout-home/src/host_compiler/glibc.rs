//! Newer glibcs declare functions that older toolkits declare differently, and then no `.cu` compiles.

use std::path::Path;

use cudascout_base::{System, files};

/// A function of glibc 2.41 and one of 2.42, each with a macro that only mended CUDA headers have.
const CLASHES: [(&str, &str); 2] =
    [("sinpi", "__NV_GLIBC_PROVIDES_IEC_60559_FUNCS"), ("rsqrt", "_NV_RSQRT_SPECIFIER")];

/// A function that the system's `math.h` and the toolkit's headers in `include` disagree on.
pub fn clash(system: &System, include: &Path) -> Option<&'static str> {
    let folders = [format!("/usr/include/{}", system.host().triplet()), "/usr/include".to_owned()];
    let read = |folder| files::read_text(&system.rooted(folder).join("bits/mathcalls.h"));
    let glibcs = folders.iter().find_map(read)?;
    let declared = CLASHES.iter().filter(|(function, _)| glibcs.contains(&format!("({function},")));
    let mut declared = declared.peekable();
    declared.peek()?;
    let ours = files::read_text(&include.join("crt/math_functions.h"))?;
    declared.find(|(_, mended)| !ours.contains(mended)).map(|(function, _)| *function)
}
