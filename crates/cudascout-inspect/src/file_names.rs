//! What the name of a file in a Python package tells.

use cudascout_base::Version;

/// Whether a name is that of a shared library or a Windows program, such as `libfoo.so.1`.
pub fn is_named_like_a_library(name: &str) -> bool {
    let version = name.rsplit_once(".so").map(|(_, version)| version);
    let lowercase = name.to_ascii_lowercase();
    version.is_some_and(|version| version.chars().all(|c| c == '.' || c.is_ascii_digit()))
        || [".dll", ".pyd", ".exe"].iter().any(|extension| lowercase.ends_with(extension))
}

/// Whether a file's name says that Python can import it, as `_C.abi3.so` does. `_C.so` may or may not be a module.
pub fn is_named_like_a_module(name: &str) -> bool {
    name.ends_with(".pyd")
        || name.ends_with(".so") && [".cpython-", ".abi3."].iter().any(|tag| name.contains(tag))
}

/// The path that an extension module is imported by: `pkg/_C` for `pkg/_C.abi3.so`.
pub fn module_path(file: &str) -> Option<&str> {
    let name_start = file.rfind('/').map_or(0, |slash| slash + 1);
    let stem_end = name_start + file[name_start..].find('.')?;
    (file.ends_with(".so") || file.ends_with(".pyd")).then(|| &file[..stem_end])
}

/// Whether a module's name has the tag of another Python, such as `.cpython-310-` or `.cp310-`.
pub fn is_for_other_python(file: &str, python: Option<Version>) -> bool {
    let tagged_minor = || {
        let (_, rest) = file.rsplit_once(".cpython-3").or_else(|| file.rsplit_once(".cp3"))?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    };
    tagged_minor()
        .zip(python.and_then(|python| python.minor()))
        .is_some_and(|(theirs, ours)| theirs != ours)
}

/// The stem that a library had before a wheel repair tool renamed it: `libfoo` for `libfoo-1a2b3c4d.so.1.2` or `libfoo.1a2b3c4d.so.1`.
pub fn original_stem(name: &str) -> Option<&str> {
    let (stem, hash) = name.split_once(".so")?.0.rsplit_once(['-', '.'])?;
    (hash.len() == 8 && hash.chars().all(|c| c.is_ascii_hexdigit())).then_some(stem)
}
