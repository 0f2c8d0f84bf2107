//! The libraries that come with the operating system, and the versions of them that files need.

use std::path::Path;

use cudascout_base::{Os, System, Version};
use cudascout_binary::Binary;

/// Besides glibc, the libraries that the manylinux policy lets a wheel take for granted.
const MANYLINUX_LIBRARIES: &str = "libgcc_s.so.1 libstdc++.so.6 libatomic.so.1 libz.so.1 \
    libexpat.so.1 libX11.so.6 libXext.so.6 libXrender.so.1 libICE.so.6 libSM.so.6 libGL.so.1 \
    libglib-2.0.so.0 libgobject-2.0.so.0 libgthread-2.0.so.0 libnsl.so.1";

/// How the names of the driver's libraries start.
#[rustfmt::skip]
pub const DRIVER_LIBRARIES: &[&str] = &[
    "libcuda.so", "libcudadebugger.so", "libnvcudla.so", "libnvcuvid.so", "libnvidia-",
    "libnvoptix.so", "nvcuda.dll", "nvcuvid.dll", "nvEncodeAPI", "nvml.dll",
];

/// glibc's symbol versions that name a feature, with the release that added each.
const GLIBC_FEATURES: [(&str, [u32; 2]); 4] = [
    ("GLIBC_ABI_DT_RELR", [2, 36]),
    ("GLIBC_ABI_DT_X86_64_PLT", [2, 42]),
    ("GLIBC_ABI_GNU2_TLS", [2, 42]),
    ("GLIBC_ABI_GNU_TLS", [2, 42]),
];

/// The oldest system libraries that some Linux files can be loaded with.
#[derive(Clone, Copy, Default)]
pub struct SystemNeeds {
    /// The glibc release, such as 2.34.
    pub glibc: Option<Version>,
    /// libstdc++'s `GLIBCXX` version, such as 3.4.29.
    pub glibcxx: Option<Version>,
    /// libstdc++'s `CXXABI` version, such as 1.3.13.
    pub cxxabi: Option<Version>,
}

impl SystemNeeds {
    /// Returns the newest symbol version of each kind that any of the files requires.
    pub fn of<'a>(files: impl IntoIterator<Item = &'a Path>) -> Self {
        let versions = files.into_iter().flat_map(|file| Binary::open(file)?.symbol_versions());
        // A renamed copy of libstdc++ that a wheel carries asks nothing of the system.
        let is_systems = |library: &str| is_part_of_glibc(library) || library == "libstdc++.so.6";
        let needs = versions.flat_map(|versions| versions.needs);
        let needs = Vec::from_iter(needs.filter(|need| is_systems(&need.library)));
        Self::newest(needs.iter().map(|need| need.version.as_str()))
    }

    /// Returns the newest of each kind among symbol versions such as `GLIBC_2.34`.
    pub fn newest<'a>(versions: impl Iterator<Item = &'a str> + Clone) -> Self {
        let newest = |prefix: &str| {
            versions
                .clone()
                .filter_map(|name| Version::parse_exact(name.strip_prefix(prefix)?))
                .max()
        };
        let features =
            GLIBC_FEATURES.iter().filter(|(name, _)| versions.clone().any(|it| it == *name));
        Self {
            glibc: features.map(|(_, release)| Version::new(release)).chain(newest("GLIBC_")).max(),
            glibcxx: newest("GLIBCXX_"),
            cxxabi: newest("CXXABI_"),
        }
    }

    /// The symbol versions that libstdc++ must define, such as `GLIBCXX_3.4.29` and `CXXABI_1.3.13`.
    pub fn libstdcxx(&self) -> Vec<String> {
        let named = [("GLIBCXX", self.glibcxx), ("CXXABI", self.cxxabi)];
        named.iter().filter_map(|(name, version)| Some(format!("{name}_{}", (*version)?))).collect()
    }
}

/// Whether a library is one of glibc's own, such as `libm.so.6`.
pub fn is_part_of_glibc(name: &str) -> bool {
    const STEMS: &str = "libc libm libdl libpthread librt libutil libresolv libanl libmvec";
    name.starts_with("ld-linux")
        || name.split_once(".so").is_some_and(|(stem, _)| STEMS.split(' ').any(|it| it == stem))
}

/// Whether a library comes with NVIDIA's driver. It must match the kernel module, so it is never shipped.
pub fn is_part_of_driver(name: &str) -> bool {
    DRIVER_LIBRARIES.iter().any(|start| name.starts_with(start))
}

/// Whether a wheel may link this library without carrying it.
pub fn is_on_every_linux(name: &str) -> bool {
    is_part_of_glibc(name) || MANYLINUX_LIBRARIES.split_whitespace().any(|it| it == name)
}

/// Whether a DLL comes with Windows, the C runtime or Python. This machine may have no copy of it.
pub fn is_part_of_windows(system: &System, name: &str) -> bool {
    const STARTS: &str = "api-ms- ext-ms- kernel32 ntdll user32 advapi32 shell32 ole32 oleaut32 gdi32 ws2_32 bcrypt \
        crypt32 shlwapi psapi dbghelp version setupapi cfgmgr32 userenv iphlpapi rpcrt4 secur32 winmm wintrust \
        powrprof msvcrt msvcp ucrtbase vcruntime vcomp python3 dxgi d3d";
    let name = name.to_ascii_lowercase();
    system.target().os() == Os::Windows
        && STARTS.split_whitespace().any(|start| name.starts_with(start))
}
