//! The CUDA libraries that a wheel uses in ways that no search path can serve.

use std::path::Path;

use cudascout_base::{Os, files};
use cudascout_catalog::{self as catalog, Entry, Kind, LibraryName, identify_library};
use cudascout_wheel::Wheel;

use crate::wheel_binaries::{WheelBinaries, WheelBinary};

/// A CUDA soname in a Python file that uses `ctypes`.
pub struct OpenedByPython {
    /// The Python file, from `site-packages`.
    pub file: String,
    /// The name, such as `libnvrtc.so.13`.
    pub soname: String,
    /// The CUDA library and the version that the soname stands for, such as NVRTC 13.
    pub library: LibraryName,
    /// Whether opening it will probably fail: the file does not look for NVIDIA's wheels, and no
    /// binary of the wheel has loaded the library already.
    pub is_unreachable: bool,
}

impl OpenedByPython {
    /// Returns each such name in the Python files of `wheel`.
    pub fn find_all(wheel: &Wheel, binaries: &WheelBinaries) -> Vec<Self> {
        let mut opened = Vec::new();
        for file in
            wheel.files.iter().filter(|it| Path::new(&it.name).extension() == Some("py".as_ref()))
        {
            let source = files::read_text(&wheel.path_of(file)).unwrap_or_default();
            if !source.contains("ctypes") {
                continue;
            }
            let finds_wheels =
                ["nvidia", "pathfinder", "cudascout"].iter().any(|sign| source.contains(sign));
            for soname in source.split(['"', '\'']) {
                let library = binaries.outside_cuda_library(soname);
                let Some(library) = library.filter(|it| it.version.is_some()) else { continue };
                opened.push(Self {
                    file: file.unpacked_path().to_owned(),
                    soname: soname.to_owned(),
                    library,
                    is_unreachable: !finds_wheels && !binaries.links(soname),
                });
            }
        }
        opened
    }

    /// Says what is wrong with an unreachable one.
    pub fn problem(&self) -> String {
        format!("{} opens {} with ctypes, which no search path serves", self.file, self.soname)
    }
}

/// Returns a function that `binary` calls in a CUDA library which nothing in the wheel links, as
/// after a forgotten `-lnvrtc`. It is recognised by its name: `nvrtcCompileProgram` is NVRTC's.
pub fn unlinked_call<'a>(binary: &'a WheelBinary, all: &WheelBinaries) -> Option<(&'a str, Entry)> {
    let needed = all.all.iter().flat_map(|it| &it.module.links.needed);
    let linked = needed.filter_map(|name| identify_library(name, Os::Linux)).map(|it| it.entry);
    let loaded = Vec::from_iter(linked.flat_map(|entry| entry.dependencies().chain([entry])));
    let libraries = Vec::from_iter(catalog::entries().filter(|entry| entry.kind == Kind::Lib));
    let mut unbound = binary.module.imports().iter().filter(|import| import.library.is_none());
    unbound.find_map(|import| {
        let owners = libraries.iter().filter(|entry| {
            let rest = import.name.strip_prefix(function_prefix(entry));
            rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        });
        // `cublasLtMatmul` starts like a function of cuBLAS too.
        let owner = *owners.max_by_key(|entry| entry.name.len())?;
        let is_supplied =
            loaded.contains(&owner) || all.all.iter().any(|it| it.module.exports(&import.name));
        (!is_supplied).then_some((import.name.as_str(), owner))
    })
}

fn function_prefix(library: &Entry) -> &'static str {
    match library.name {
        "cudart" => "cuda",
        "cuda" => "cu",
        "cufile" => "cuFile",
        name => name,
    }
}
