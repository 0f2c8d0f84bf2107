//! Puts the libraries that are the wheel's own under the names that its files ask for. A wheel
//! cannot hold symlinks, so a second name needs a second copy.

use std::fs;
use std::path::Path;

use cudascout_base::{Context, Error, Os, Result, files};
use cudascout_catalog::identify_library;
use cudascout_inspect::file_names::original_stem;
use cudascout_inspect::torch::is_torch_library;
use cudascout_inspect::{WheelBinaries, WheelBinary, is_part_of_driver};
use cudascout_wheel::Wheel;

use crate::options::Inputs;

/// Copies the libraries of `--with PATH` into the wheel. Returns their folder, if there are any.
pub fn add(wheel: &mut Wheel, inputs: &Inputs) -> Result<Option<String>> {
    let folder = format!("{}.libs", wheel.name.distribution);
    for (soname, source) in &inputs.own {
        if must_not_be_copied(soname) {
            let message = format!(
                "{soname} is part of CUDA, the driver or PyTorch, which a wheel must not copy"
            );
            return Err(Error::invalid(message)
                .with_help("give a CUDA library by its name, as in `--with cublas`".to_owned()));
        }
        copy_into(wheel, source, format!("{folder}/{}", files::name_of(source)))?;
    }
    Ok((!inputs.own.is_empty()).then_some(folder))
}

/// Adds `libcore.so.1` beside `libcore.so.1.2.3`, if the wheel links or opens the first and has only
/// the second. That happens when a build backend drops CMake's symlinks.
pub fn add_missing_sonames(wheel: &mut Wheel, inputs: &Inputs) -> Result<()> {
    let (binaries, mut added) = (WheelBinaries::of(wheel, inputs.platform)?, Vec::new());
    for binary in binaries.all.iter().filter(|binary| binary.file.site_path().is_some()) {
        let Some(soname) = &binary.module.links.soname else { continue };
        let opens_it = |other: &WheelBinary| {
            other.path != binary.path && other.module.library_names().contains(soname)
        };
        let is_asked_for = binaries.links(soname) || binaries.all.iter().any(opens_it);
        let is_missing = is_asked_for && binaries.named(soname).next().is_none();
        // A soname is any text, and must not lead out of the folder.
        if is_missing && !soname.contains('/') && !added.contains(&soname) {
            let name = Path::new(binary.label()).with_file_name(soname);
            copy_into(wheel, &binary.path, name.to_string_lossy().replace('\\', "/"))?;
            added.push(soname);
        }
    }
    Ok(())
}

/// Refuses a wheel in which an earlier repair has put a renamed copy of CUDA, the driver or PyTorch.
pub fn refuse_renamed_copies(wheel: &Wheel, binaries: &WheelBinaries) -> Result<()> {
    for binary in &binaries.all {
        let name = files::name_of(&binary.path);
        let original = original_stem(name).map(|stem| format!("{stem}.so"));
        if original.is_some_and(|it| must_not_be_copied(&it)) || is_part_of_driver(name) {
            let (wheel, file) = (&wheel.name, binary.label());
            let message = format!("{wheel} has {file}, a copy of CUDA, the driver or PyTorch");
            let help = "bundle the wheel as it was built, before any repair; for maturin, build with `--auditwheel skip`";
            return Err(Error::invalid(message).with_help(help.to_owned()));
        }
    }
    Ok(())
}

fn must_not_be_copied(name: &str) -> bool {
    is_part_of_driver(name) || is_torch_library(name) || identify_library(name, Os::Linux).is_some()
}

fn copy_into(wheel: &mut Wheel, source: &Path, name: String) -> Result<()> {
    let copy = wheel.add_file(name)?;
    // `fs::copy` would keep a read-only mode, and the copy may have to be rewritten.
    fs::write(&copy, fs::read(source).cannot("read", source)?).cannot("write", &copy)
}
