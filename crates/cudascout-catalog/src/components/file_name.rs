//! File names are patterns, so that a release newer than the catalog is still found.

use std::cmp::Reverse;
use std::sync::LazyLock;

use cudascout_base::{Os, Version};

use super::{Entry, Kind, Numbering, Tie, Versioning, entries};

/// CUPTI's files are numbered by year, which says nothing of their release.
const FIRST_YEAR: u32 = 2000;

/// What the name of a shared library's file says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LibraryName {
    /// The library.
    pub entry: Entry,
    /// The numbers in it, if any.
    pub version: Option<Version>,
}

impl LibraryName {
    /// The CUDA major, for the libraries whose name gives it away.
    pub fn cuda(&self) -> Option<u32> {
        let number = self.version?.major();
        match self.entry.numbering {
            Numbering::Unrelated => None,
            Numbering::Major { behind } => number.checked_add(behind),
            Numbering::Release => Some(number),
        }
    }

    /// The library's version, if this name states it and is not merely a soname: every CUDA 11
    /// has a `libcudart.so.11.0`.
    pub fn full_version(&self) -> Option<Version> {
        let shortest = match self.entry.numbering {
            Numbering::Release => 2,
            // On Jetson and under WSL, every driver is `libcuda.so.1.1`.
            Numbering::Unrelated if self.entry.tie == Tie::Driver => {
                return self
                    .version
                    .filter(|version| version.major() > 1 && version.minor().is_some());
            }
            // `libnvvm.so.4.0.0` is numbered apart from the release that it comes with.
            Numbering::Unrelated if self.entry.component.versioning == Versioning::Release => {
                return None;
            }
            _ => 3,
        };
        self.version.filter(|version| version.numbers().len() >= shortest)
    }

    /// Sorts sonames, which the loader would open, before longer names, and then newest first.
    pub fn preference(&self) -> impl Ord + use<> {
        let length = self.version.map(|version| version.numbers().len());
        (length.unwrap_or(usize::MAX), Reverse(self.version))
    }
}

/// The library that a file of this name is.
pub fn identify_library(file_name: &str, os: Os) -> Option<LibraryName> {
    let libraries = may_be_known(file_name.as_bytes()).then(entries)?;
    libraries.filter(|entry| entry.kind == Kind::Lib).find_map(|entry| entry.parse(file_name, os))
}

/// A quick test by the first letters, which spares most of a system folder the whole catalog.
pub fn may_be_known(file_name: &[u8]) -> bool {
    /// The low five bits of a letter are the same in either case.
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

    /// What follows `-l`.
    pub fn link_name(self, os: Os) -> &'static str {
        if os == Os::Linux { self.part.file } else { self.name }
    }

    /// Reads `file_name` as a name of this shared library.
    pub fn parse(self, file_name: &str, os: Os) -> Option<LibraryName> {
        let stem = self.stem(os)?;
        let version = match os {
            Os::Linux => {
                let rest =
                    file_name.strip_prefix("lib")?.strip_prefix(stem)?.strip_prefix(".so")?;
                match rest.strip_prefix('.') {
                    Some(numbers) => Some(Version::exact(numbers)?),
                    None => rest.is_empty().then_some(None)?,
                }
            }
            _ => {
                let (start, rest) = file_name.split_at_checked(stem.len())?;
                let rest = start.eq_ignore_ascii_case(stem).then(|| rest.to_ascii_lowercase())?;
                dll_version(rest.strip_suffix(".dll")?)?
            }
        };
        let version = version.filter(|version| version.major() < FIRST_YEAR);
        Some(LibraryName { entry: self, version })
    }

    /// How strongly this header set claims an entry of an include folder. The longest claim wins.
    pub fn claim_on(self, name: &str) -> Option<usize> {
        let marker = self.part.file.split('/').next();
        let claims = marker.into_iter().chain(self.claims.iter().copied());
        let strength = |claim: &str| match claim.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix).then_some(prefix.len()),
            None => (name == claim).then_some(usize::MAX),
        };
        claims.filter_map(strength).max()
    }

    /// The names that the file may have, best first. For a shared library, it is the name that
    /// a linker looks for.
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

/// Reads what follows a DLL's stem: nothing, `64_12`, `64_120_0`, `_130_0` or `64_2025.1.1`.
pub fn dll_version(suffix: &str) -> Option<Option<Version>> {
    let Some(numbers) = suffix.trim_start_matches("64").strip_prefix('_') else {
        // As in `nvvm70.dll`, where the number is that of LLVM.
        return suffix.bytes().all(|byte| byte.is_ascii_digit()).then_some(None);
    };
    let version = Version::exact(&numbers.replace('_', "."))?;
    Some(Some(match version.major() {
        run_together @ 100..1000 => Version::new(&[run_together / 10, run_together % 10]),
        run_together @ 1000..FIRST_YEAR => Version::new(&[run_together / 100, run_together % 100]),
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
