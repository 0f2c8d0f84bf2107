//! Matches file names to the catalog's entries. Any version number matches, so a release that is
//! newer than the catalog is still found.

use std::cmp::Reverse;
use std::sync::LazyLock;

use cudascout_base::{Os, Version};

use super::{Entry, Kind, Numbering, Tie, Versioning, entries};

/// A version that starts at this number or above is a year, as in CUPTI's file names, and says
/// nothing about the CUDA release.
const FIRST_YEAR: u32 = 2000;

/// The library and the version that a file name such as `libcublas.so.12` stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LibraryName {
    /// Which known CUDA library the file is, such as cuBLAS.
    pub entry: Entry,
    /// The version in the file name, if it has one.
    pub version: Option<Version>,
}

impl LibraryName {
    /// Returns the CUDA major, if this library's file name reveals it.
    pub fn cuda(&self) -> Option<u32> {
        let number = self.version?.major();
        match self.entry.numbering {
            Numbering::Unrelated => None,
            Numbering::Major { behind } => number.checked_add(behind),
            Numbering::Release => Some(number),
        }
    }

    /// Returns the library's version if the file name has it in full. A soname is not enough: every
    /// CUDA 11 release has a `libcudart.so.11.0`.
    pub fn full_version(&self) -> Option<Version> {
        let shortest = match self.entry.numbering {
            Numbering::Release => 2,
            // On Jetson and under WSL, every driver is `libcuda.so.1.1`.
            Numbering::Unrelated if self.entry.tie == Tie::Driver => {
                return self
                    .version
                    .filter(|version| version.major() > 1 && version.minor().is_some());
            }
            // The number in `libnvvm.so.4.0.0` is unrelated to the CUDA release that versions the
            // component.
            Numbering::Unrelated if self.entry.component.versioning == Versioning::Release => {
                return None;
            }
            _ => 3,
        };
        self.version.filter(|version| version.numbers().len() >= shortest)
    }

    /// Returns a sort key that puts sonames, which the loader would open, before longer names, and
    /// then newer versions first.
    pub fn preference(&self) -> impl Ord + use<> {
        let length = self.version.map(|version| version.numbers().len());
        (length.unwrap_or(usize::MAX), Reverse(self.version))
    }
}

/// Returns the shared library in the catalog that has this file name, if any.
pub fn identify_library(file_name: &str, os: Os) -> Option<LibraryName> {
    if !may_be_known(file_name.as_bytes()) {
        return None;
    }
    entries().filter(|entry| entry.kind == Kind::Lib).find_map(|entry| entry.parse(file_name, os))
}

/// Returns `false` if the first three letters of a file name rule out every catalog entry. This
/// quick filter saves comparing most files in a system folder with the whole catalog.
pub fn may_be_known(file_name: &[u8]) -> bool {
    /// Maps the first three letters after `lib` to an index and a bit in `STARTS`. It uses each
    /// letter's low five bits, which are the same in upper and lower case.
    fn start(name: &[u8]) -> Option<(usize, u32)> {
        let [a, b, c] = *name.strip_prefix(b"lib").unwrap_or(name).first_chunk()?;
        Some((usize::from(a % 32) * 32 + usize::from(b % 32), 1 << (c % 32)))
    }
    static STARTS: LazyLock<[u32; 32 * 32]> = LazyLock::new(|| {
        let mut starts = [0; _];
        for entry in entries() {
            for stem in [entry.part.file, entry.part.windows_file.unwrap_or_default()] {
                if let Some((first_two, third)) = start(stem.as_bytes()) {
                    starts[first_two] |= third;
                }
            }
        }
        starts
    });
    start(file_name).is_some_and(|(first_two, third)| STARTS[first_two] & third != 0)
}

impl Entry {
    fn stem(self, os: Os) -> Option<&'static str> {
        match os {
            Os::Linux => Some(self.part.file),
            _ => self.part.windows_file,
        }
    }

    /// Returns the name to pass to the linker after `-l`.
    pub fn link_name(self, os: Os) -> &'static str {
        if os == Os::Linux { self.part.file } else { self.name }
    }

    /// Parses `file_name` as a name of this shared library, or returns `None` if it names something
    /// else.
    pub fn parse(self, file_name: &str, os: Os) -> Option<LibraryName> {
        let stem = self.stem(os)?;
        let version = match os {
            Os::Linux => {
                let rest =
                    file_name.strip_prefix("lib")?.strip_prefix(stem)?.strip_prefix(".so")?;
                match rest.strip_prefix('.') {
                    Some(numbers) => Some(Version::parse_exact(numbers)?),
                    None if rest.is_empty() => None,
                    None => return None,
                }
            }
            _ => {
                let (start, rest) = file_name.split_at_checked(stem.len())?;
                if !start.eq_ignore_ascii_case(stem) {
                    return None;
                }
                dll_version(rest.to_ascii_lowercase().strip_suffix(".dll")?)?
            }
        };
        let version = version.filter(|version| version.major() < FIRST_YEAR);
        Some(LibraryName { entry: self, version })
    }

    /// Returns how closely this header set's patterns match `name`, a file or folder in an include
    /// folder, or `None` if none matches. When several sets match, the highest score wins: an exact
    /// name, or else the longest prefix.
    pub fn match_score(self, name: &str) -> Option<usize> {
        let marker = self.part.file.split('/').next();
        let claims = marker.into_iter().chain(self.claims.iter().copied());
        let strength = |claim: &str| match claim.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix).then_some(prefix.len()),
            None => (name == claim).then_some(usize::MAX),
        };
        claims.filter_map(strength).max()
    }

    /// Returns the file names that this entry may have, in order of preference. For a shared
    /// library it is the name that a linker looks for, such as `libcublas.so`.
    pub fn file_names(self, os: Os) -> Vec<String> {
        let Some(stem) = self.stem(os) else { return Vec::new() };
        match (self.kind, os) {
            (Kind::Lib, Os::Linux) => vec![format!("lib{stem}.so")],
            (Kind::Static, Os::Linux) => vec![format!("lib{stem}.a")],
            (Kind::Lib, Os::Windows) => vec![format!("{}.lib", self.name)],
            (Kind::Static, Os::Windows) => vec![format!("{stem}.lib")],
            (Kind::Tool, Os::Windows) => vec![format!("{stem}.bat"), format!("{stem}.exe")],
            _ => vec![stem.to_owned()],
        }
    }
}

/// Parses the text after a DLL's stem: nothing, `64_12`, `64_120_0`, `_130_0` or `64_2025.1.1`.
/// Returns `Some(None)` for a valid suffix without a version, and `None` for an invalid suffix.
pub fn dll_version(suffix: &str) -> Option<Option<Version>> {
    let Some(numbers) = suffix.trim_start_matches("64").strip_prefix('_') else {
        // Digits without an underscore are not the library's version: in `nvvm70.dll` they are
        // LLVM's.
        return suffix.bytes().all(|byte| byte.is_ascii_digit()).then_some(None);
    };
    let version = Version::parse_exact(&numbers.replace('_', "."))?;
    Some(Some(match version.major() {
        major_and_minor @ 100..1000 => Version::new(&[major_and_minor / 10, major_and_minor % 10]),
        major_and_minor @ 1000..FIRST_YEAR => {
            Version::new(&[major_and_minor / 100, major_and_minor % 100])
        }
        number => Version::new(&[number]),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file_name: &str) -> Option<(&'static str, Option<u32>)> {
        let os = if file_name.contains(".so") { Os::Linux } else { Os::Windows };
        identify_library(file_name, os).map(|name| (name.entry.name, name.cuda()))
    }

    #[test]
    fn a_name_gives_the_library_and_where_it_can_the_cuda_major() {
        for (file_name, library, cuda) in [
            ("libcudart.so.11.0", "cudart", Some(11)),
            ("libcudart.so.14", "cudart", Some(14)),
            ("libcublasLt.so.12.6.4.1", "cublasLt", Some(12)),
            ("libcufft.so.11", "cufft", Some(12)),
            ("libcusparse.so.12", "cusparse", None),
            ("libcupti.so.2024.3.2", "cupti", None),
            ("libnvvm.so", "nvvm", None),
            ("libnvidia-ml.so.1", "nvml", None),
            ("libcudnn_ops_infer.so.8", "cudnn_ops_infer", None),
            ("cudart64_110.dll", "cudart", Some(11)),
            ("CUDART64_13.DLL", "cudart", Some(13)),
            ("nvrtc64_120_0.dll", "nvrtc", Some(12)),
            ("nvrtc-builtins64_1310.dll", "nvrtc-builtins", Some(13)),
            ("nvJitLink_130_0.dll", "nvJitLink", Some(13)),
            ("nppc64_133_0.dll", "nppc", Some(13)),
            ("cupti64_2026.1.0.dll", "cupti", None),
            ("nvvm64_40_0.dll", "nvvm", None),
            ("nvvm70.dll", "nvvm", None),
            ("cusparseLt_13.dll", "cusparseLt", None),
            ("cutensorMg.dll", "cutensorMg", None),
            ("nvinfer_10.dll", "nvinfer", None),
            ("nvcuda.dll", "cuda", None),
        ] {
            assert_eq!(read(file_name), Some((library, cuda)), "{file_name}");
        }
    }

    #[test]
    fn a_similar_name_is_no_match() {
        for name in ["libnvrtc.alt.so.13", "libcudart.so.12.bak", "nvrtc64_120_0.alt.dll", "é.dll"]
        {
            assert_eq!(read(name), None, "{name}");
        }
    }
}
