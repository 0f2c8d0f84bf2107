//! Giving an installed gcc's programs their usual names. conda prefixes them, as in
//! `x86_64-conda-linux-gnu-g++`.

use std::path::Path;

use cudascout_base::Context;
use cudascout_base::{Result, System, files};
use cudascout_engine::ExactPackage;
use cudascout_home::host_compiler::ManagedGcc;
use cudascout_store::disk;

const BINUTILS: [&str; 8] = ["ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "strip"];

/// If `packages` are a gcc, adds scripts and links such as `g++` and `ar` to the conda prefix.
/// Returns their paths relative to the prefix.
pub fn add(system: &System, prefix: &Path, packages: &[ExactPackage]) -> Result<Vec<String>> {
    if ManagedGcc::of(packages, system)?.is_none() {
        return Ok(Vec::new());
    }
    let (folder, triplet) =
        (prefix.join(ManagedGcc::PROGRAMS), format!("{}-conda-linux-gnu", system.host().arch()));
    disk::create_folder(&folder)?;
    let script = include_str!("gcc.sh")
        .replace("@CONDA_TRIPLET@", &triplet)
        .replace("@TRIPLET@", system.host().triplet());
    for (name, driver) in [("gcc", "gcc"), ("cc", "gcc"), ("g++", "g++"), ("c++", "g++")] {
        disk::write_script(&folder.join(name), &script.replace("@DRIVER@", driver))?;
    }
    BINUTILS.iter().try_for_each(|name| {
        disk::link(Path::new(&format!("../bin/{triplet}-{name}")), &folder.join(name))
    })?;
    let names = files::names(&folder, |_| true).cannot("read", &folder)?;
    Ok(names.iter().map(|name| format!("{}/{name}", ManagedGcc::PROGRAMS)).collect())
}
