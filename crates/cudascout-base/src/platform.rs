use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// An operating system that CUDA runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Os {
    /// Linux, WSL included.
    Linux,
    /// Windows.
    Windows,
}

/// A processor architecture that CUDA runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit Arm: servers, Jetson, and Windows on Arm.
    Aarch64,
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        })
    }
}

/// An operating system and an architecture.
///
/// ```
/// use cudascout::{Arch, Os, Platform};
///
/// let jetson: Platform = "aarch64-unknown-linux-gnu".parse()?;
/// assert_eq!(jetson, Platform::new(Os::Linux, Arch::Aarch64));
/// # Ok::<(), cudascout::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Platform {
    os: Os,
    arch: Arch,
}

impl Platform {
    /// Creates the platform with this operating system and architecture.
    pub const fn new(os: Os, arch: Arch) -> Self {
        Self { os, arch }
    }

    /// Returns the platform that this program runs on, or an error if CUDA does not support it.
    pub fn current() -> Result<Self> {
        format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS).parse()
    }

    /// Returns the operating system.
    pub fn os(self) -> Os {
        self.os
    }

    /// Returns the processor architecture.
    pub fn arch(self) -> Arch {
        self.arch
    }
}

impl FromStr for Platform {
    type Err = Error;

    /// Parses a Rust or GNU target triple, or a short form such as `linux-aarch64`.
    fn from_str(triple: &str) -> Result<Self> {
        let lowercase = triple.trim().to_ascii_lowercase();
        let has = |names: &[&str]| lowercase.split('-').any(|word| names.contains(&word));
        let os = [
            (Os::Linux, has(&["linux"]) && !has(&["android"])),
            (Os::Windows, has(&["windows", "win", "mingw32"])),
        ];
        let arch = [
            (Arch::X86_64, has(&["x86_64", "amd64", "x64"])),
            (Arch::Aarch64, has(&["aarch64", "arm64", "sbsa"])),
        ];
        match (os.iter().find(|os| os.1), arch.iter().find(|arch| arch.1)) {
            (Some(os), Some(arch)) => Ok(Self::new(os.0, arch.0)),
            _ => Err(Error::invalid(format!("unsupported target `{triple}`"))
                .with_help("CUDA runs on Linux and Windows, for x86_64 and aarch64".to_owned())),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let os = match self.os {
            Os::Linux => "linux",
            Os::Windows => "windows",
        };
        write!(f, "{}-{os}", self.arch)
    }
}

/// The names that Linux distributions and NVIDIA use for a platform in paths.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Platform {
    /// Returns Debian's multiarch name, such as `x86_64-linux-gnu`.
    pub fn triplet(self) -> &'static str {
        match self.arch {
            Arch::X86_64 => "x86_64-linux-gnu",
            Arch::Aarch64 => "aarch64-linux-gnu",
        }
    }

    /// Returns the folder names that NVIDIA uses for this architecture: below `targets` on Linux,
    /// and below `bin` and `lib` on Windows.
    pub fn folder_names(self) -> &'static [&'static str] {
        match (self.os, self.arch) {
            (Os::Linux, Arch::X86_64) => &["x86_64-linux"],
            (Os::Linux, Arch::Aarch64) => &["sbsa-linux", "aarch64-linux"],
            (Os::Windows, Arch::X86_64) => &["x64", "x86_64"],
            (Os::Windows, Arch::Aarch64) => &["arm64"],
        }
    }
}
