//! The version of NVIDIA's driver, and which CUDA releases that driver can run.
//!
//! A driver's *branch* is the first number of its version: 570 for 570.86.15.

use std::fmt;
use std::str::FromStr;

use cudascout_base::{Error, Result, Version, parse_release};

use super::releases::{RELEASES, release, release_of_ptx};

/// The smallest number that is accepted as a driver branch. Older drivers support none of the GPUs
/// that the catalog lists.
const OLDEST_BRANCH: u32 = 300;
/// The smallest gap between two of NVIDIA's driver branches, such as 570 and 575.
const BRANCH_STEP: u32 = 5;
/// The driver branch of JetPack 6. It is the same for CUDA 12.2 and 12.6, so it does not tell the
/// CUDA minor.
const JETPACK_6: u32 = 540;

/// Pairs of a Jetson Linux (L4T) release and the CUDA release that its driver supports. Each row
/// also covers the later L4T releases, up to the next row.
const L4T: &[([u32; 2], [u32; 2])] = &[
    ([32, 4], [10, 2]),
    ([34, 0], [11, 4]),
    ([36, 0], [12, 2]),
    ([36, 4], [12, 6]),
    ([38, 0], [13, 0]),
    ([39, 2], [13, 2]),
];

/// For each CUDA major, the older driver branches on which its `cuda-compat` package works. These
/// are the branches that NVIDIA's container images accept for the first release of that major.
const FORWARD_COMPATIBLE: &[(u32, &[u32])] = &[(12, &[470]), (13, &[535, 550, 565, 570, 575])];

/// What is known about an NVIDIA driver. On every platform, `cuda` alone decides what it can run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Driver {
    /// The driver's own version, such as 570.86.15. On WSL and Jetson the file names do not reveal
    /// it.
    pub version: Option<Version>,
    /// The CUDA release that `cuDriverGetVersion` reports. A major without a minor means that major
    /// or anything later.
    pub cuda: Option<Version>,
}

impl Driver {
    /// Creates a desktop or server driver from its version, and looks up the CUDA release that it
    /// supports.
    pub fn of_version(version: Version) -> Self {
        let branch = version.major();
        let shipped = RELEASES.iter().rfind(|release| release.driver <= branch);
        let is_minor_unknown = branch == JETPACK_6
            || RELEASES.iter().all(|release| branch >= release.driver + BRANCH_STEP);
        let cuda = shipped.map(|release| {
            if is_minor_unknown { Version::new(&[release.cuda().major()]) } else { release.cuda() }
        });
        // A driver older than the table gets CUDA 8.0, which makes it too old for every listed
        // release.
        Self { version: Some(version), cuda: cuda.or(Some(Version::new(&[8, 0]))) }
    }

    /// Creates a driver from the file version of its DLLs on Windows: 32.0.15.6094 is driver
    /// 560.94.
    pub fn of_windows_version(version: Version) -> Option<Self> {
        let &[_, _, third @ 10..20, fourth @ ..10_000] = version.numbers() else { return None };
        let digits = third % 10 * 10_000 + fourth;
        Version::parse_exact(&format!("{}.{:02}", digits / 100, digits % 100)).map(Self::of_version)
    }

    /// Returns the driver's branch, such as 570. If its version is unknown, returns the branch that
    /// shipped with its CUDA release.
    pub fn branch(self) -> Option<u32> {
        let of_cuda = || Some(release(self.cuda.filter(|cuda| cuda.minor().is_some())?)?.driver);
        self.version.map(|version| version.major()).or_else(of_cuda)
    }

    /// Returns whether the driver supports the CUDA release `cuda` or a later one, or `None` if
    /// that is unknown.
    pub fn is_at_least(self, cuda: Version) -> Option<bool> {
        let supported = self.cuda?;
        match supported.minor() {
            Some(_) => Some(supported >= cuda.release()),
            None => (supported.major() > cuda.major()
                || cuda.major() == supported.major() && cuda.minor().unwrap_or(0) == 0)
                .then_some(true),
        }
    }

    /// Returns whether the driver runs native code built with a CUDA major. Any driver for that
    /// major does, whatever the minor, which NVIDIA calls minor-version compatibility.
    pub fn runs(self, major: u32) -> Option<bool> {
        if self.version.is_some_and(|version| version.major() == JETPACK_6) {
            Some(self.cuda?.major() >= major)
        } else {
            self.is_at_least(Version::new(&[major]))
        }
    }

    /// Returns whether the `cuda-compat` package lets this driver run a newer CUDA major on a
    /// data-centre GPU. NVIDIA calls that forward compatibility.
    pub fn supports_forward_compat_to(self, major: u32) -> bool {
        let branch = self.version.map_or(0, |version| version.major());
        FORWARD_COMPATIBLE
            .iter()
            .any(|(known, branches)| *known == major && branches.contains(&branch))
    }

    /// Returns whether the driver can compile PTX of this version, or `None` if that is unknown.
    /// Minor-version compatibility does not apply to PTX.
    pub fn compiles(self, ptx: Version) -> Option<bool> {
        match release_of_ptx(ptx) {
            Some(release) => self.is_at_least(release.cuda()),
            // The PTX version is newer than all in `RELEASES`, so no driver listed there can
            // compile it.
            None => {
                self.cuda.filter(|cuda| cuda.minor().is_some()).and_then(release).map(|_| false)
            }
        }
    }
}

/// Returns the CUDA release that the driver supports in a Jetson Linux (L4T) release such as 36.4.
pub fn cuda_of_l4t(l4t: Version) -> Option<Version> {
    let (first, cuda) = L4T.iter().rfind(|(first, _)| Version::new(first) <= l4t)?;
    let is_beyond_table = l4t.release() > Version::new(first) && L4T.last()?.0 == *first;
    Some(Version::new(if is_beyond_table { &cuda[..1] } else { cuda }))
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.version, self.cuda.filter(|cuda| cuda.minor().is_some() && cuda.major() > 8)) {
            (Some(version), Some(cuda)) => write!(f, "{version} (CUDA {cuda})"),
            (Some(version), None) => write!(f, "{version}"),
            (None, Some(cuda)) => write!(f, "for CUDA {cuda}"),
            (None, None) => f.write_str("of unknown version"),
        }
    }
}

impl FromStr for Driver {
    type Err = Error;

    /// Parses a driver's own version, or the CUDA release that `nvidia-smi` prints beside it.
    fn from_str(typed: &str) -> Result<Self> {
        let text = typed.trim_matches([' ', '\t', '\r', '\n', '"', '\'']).to_ascii_lowercase();
        let of_cuda = |cuda| Self { version: None, cuda: Some(cuda) };
        let number = Version::parse_exact(text.trim_start_matches(['r', 'v']));
        let driver = match number.as_ref().map(Version::numbers) {
            // The integer form that `cuDriverGetVersion` returns, such as 12040.
            Some(&[api @ 9000..30_000]) if api % 10 == 0 => {
                Some(of_cuda(Version::of_cuda_number(api)))
            }
            Some([OLDEST_BRANCH..1000, ..]) => number.map(Self::of_version),
            Some([_, _, _, _]) => number.and_then(Self::of_windows_version),
            _ => parse_release(&text.replace("cuda ", "cuda"))
                .filter(|cuda| (9..30).contains(&cuda.major()) && cuda.minor().is_some())
                .map(of_cuda),
        };
        driver.ok_or_else(|| {
            Error::invalid(format!("`{typed}` is not a driver version")).with_help(
                "give the driver's version, like 570 or 570.86.15, or the CUDA version that \
                 nvidia-smi prints, like 12.4"
                    .to_owned(),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn driver(typed: &str) -> Driver {
        typed.parse().unwrap()
    }

    #[test]
    fn a_driver_is_read_as_people_type_it() {
        for (typed, meaning) in [
            ("570.86.15", "570.86.15 (CUDA 12.8)"),
            (" R535 ", "535 (CUDA 12.2)"),
            ("566.36", "566.36 (CUDA 12.7)"),
            ("32.0.15.6094", "560.94 (CUDA 12.6)"),
            ("540.4.0", "540.4.0"),
            ("700", "700"),
            ("12.4", "for CUDA 12.4"),
            ("CUDA 12.4", "for CUDA 12.4"),
            ("cu124", "for CUDA 12.4"),
            ("12040", "for CUDA 12.4"),
        ] {
            assert_eq!(driver(typed).to_string(), meaning);
        }
        for typed in ["", "12", "124", "1240", "1.1", "57086", "57.0", "latest", "12.x"] {
            assert!(typed.parse::<Driver>().is_err(), "{typed}");
        }
    }

    #[test]
    fn native_code_needs_the_major_and_ptx_the_minor() {
        let ptx = |text: &str| text.parse().unwrap();
        assert_eq!([12, 13].map(|major| driver("525").runs(major)), [Some(true), Some(false)]);
        assert_eq!([12, 13].map(|major| driver("540.4.0").runs(major)), [Some(true), Some(false)]);
        assert_eq!([13, 14].map(|major| driver("700").runs(major)), [Some(true), None]);
        assert_eq!(
            ["9.0", "9.2", "9.9"].map(|version| driver("580").compiles(ptx(version))),
            [Some(true), Some(false), Some(false)]
        );
        assert_eq!(driver("700").compiles(ptx("9.9")), None);
    }
}
