//! Reading ELF and PE files, a few small ranges at a time.

mod elf;
mod pe;
mod ranges;

use std::path::Path;
use std::{fmt, io};

use object::read::archive::ArchiveFile;
use object::{ReadCache, ReadRef};

pub use self::ranges::Ranges;
use crate::{Arch, Os, Platform};

type Data<'a> = &'a ReadCache<Ranges>;

/// Why a file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Defect {
    Unreadable(String),
    Empty,
    NotBinary,
    Truncated,
    Damaged(String),
    /// Built for this platform, or for one that CUDA does not run on.
    Foreign(Option<Platform>),
    Stub,
    NotExecutable,
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(cause) => write!(f, "cannot be read: {cause}"),
            Self::Empty => f.write_str("is an empty file"),
            Self::NotBinary => f.write_str("is not a library or a program"),
            Self::Truncated => f.write_str("is truncated"),
            Self::Damaged(cause) => write!(f, "is damaged or truncated: {cause}"),
            Self::Foreign(Some(platform)) => write!(f, "is built for {platform}"),
            Self::Foreign(None) => f.write_str("is built for another architecture"),
            Self::Stub => f.write_str("is a stub, for linking only"),
            Self::NotExecutable => f.write_str("is not executable"),
        }
    }
}

impl From<io::Error> for Defect {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<object::Error> for Defect {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// A shared library or a program whose headers are whole.
pub struct Binary {
    data: ReadCache<Ranges>,
    platform: Platform,
}

/// What the loader reads from a binary to find its dependencies.
#[derive(Clone, Debug, Default)]
pub struct Links {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
}

/// A symbol that a binary cannot be loaded without.
#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    /// The library that should define it, where the file says so.
    pub library: Option<String>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self, Defect> {
        let data = ReadCache::new(Ranges::open(path)?);
        let platform = match magic(&data)? {
            [0x7f, b'E', b'L', b'F'] => Platform::new(Os::Linux, elf::check(&data)?),
            [b'M', b'Z', ..] => Platform::new(Os::Windows, pe::check(&data)?),
            _ => return Err(Defect::NotBinary),
        };
        Ok(Self { data, platform })
    }

    /// Opens a binary that must be built for `platform`.
    pub fn open_for(path: &Path, platform: Platform) -> Result<Self, Defect> {
        let binary = Self::open(path)?;
        require(binary.platform, platform).map(|()| binary)
    }

    pub fn platform(&self) -> Platform {
        self.platform
    }

    /// Where in the file a section is.
    pub fn section(&self, name: &str) -> Option<std::ops::Range<u64>> {
        let (start, size) = match self.platform.os() {
            Os::Linux => elf::section(&self.data, name)?,
            Os::Windows => pe::section(&self.data, name)?,
        };
        Some(start..start.checked_add(size)?)
    }

    pub fn size(&self) -> u64 {
        self.data.len().unwrap_or(0)
    }

    pub fn links(&self) -> Result<Links, Defect> {
        match self.platform.os() {
            Os::Linux => elf::links(&self.data),
            Os::Windows => pe::links(&self.data),
        }
    }

    pub fn imports(&self) -> Result<Vec<Import>, Defect> {
        match self.platform.os() {
            Os::Linux => elf::imports(&self.data),
            Os::Windows => pe::imports(&self.data),
        }
    }

    pub fn exports(&self) -> Result<Vec<&[u8]>, Defect> {
        match self.platform.os() {
            Os::Linux => elf::exports(&self.data),
            Os::Windows => pe::exports(&self.data),
        }
    }

    /// Whether this, which is at `path`, only stands in for a library at link time.
    pub fn is_stub_at(&self, path: &Path) -> bool {
        path.ancestors().skip(1).take(2).any(|at| at.ends_with("stubs")) || self.looks_like_stub()
    }

    /// A stub may have been copied anywhere, under any name.
    fn looks_like_stub(&self) -> bool {
        const LARGEST_STUB: u64 = 256 * 1024;
        const FEWEST_DRIVER_FUNCTIONS: usize = 200;
        if self.platform.os() != Os::Linux || self.size() > LARGEST_STUB {
            return false;
        }
        let bytes = self.data.read_bytes_at(0, self.size()).unwrap_or_default();
        let says = |words: &str| memchr::memmem::find(bytes, words.as_bytes()).is_some();
        // The driver's stub says nothing, but offers the whole API without calling any library.
        let does_nothing = || {
            self.links().is_ok_and(|links| links.needed.is_empty())
                && self.exports().is_ok_and(|exports| exports.len() >= FEWEST_DRIVER_FUNCTIONS)
        };
        says("using the stub version of") || says("GDK package is a stub") || does_nothing()
    }
}

/// Checks that a static library is one, and that its first object is for `platform`.
pub fn check_archive(path: &Path, platform: Platform) -> Result<(), Defect> {
    let data = ReadCache::new(Ranges::open(path)?);
    if magic(&data)? != *b"!<ar" {
        return Err(Defect::NotBinary);
    }
    let Some(member) = ArchiveFile::parse(&data)?.members().next() else { return Ok(()) };
    let start = data.read_bytes_at(member?.file_range().0, 20).map_err(|()| Defect::Truncated)?;
    let number_at = |offset: usize| u16::from_le_bytes([start[offset], start[offset + 1]]);
    let built_for = match start {
        [0x7f, b'E', b'L', b'F', ..] => Platform::new(Os::Linux, elf::arch(number_at(18))?),
        _ => match pe::arch(number_at(0)) {
            Ok(arch) => Platform::new(Os::Windows, arch),
            // Import records and bitcode name no machine in this place.
            Err(_) => return Ok(()),
        },
    };
    require(built_for, platform)
}

fn magic(data: Data<'_>) -> Result<[u8; 4], Defect> {
    match data.read_bytes_at(0, data.len().unwrap_or(0).min(4)).unwrap_or_default() {
        [] => Err(Defect::Empty),
        &[a, b, c, d] => Ok([a, b, c, d]),
        [0x7f | b'M' | b'!', ..] => Err(Defect::Truncated),
        _ => Err(Defect::NotBinary),
    }
}

fn require(built_for: Platform, wanted: Platform) -> Result<(), Defect> {
    // Windows on Arm is not excepted: a process there loads only its own architecture.
    (built_for == wanted).then_some(()).ok_or(Defect::Foreign(Some(built_for)))
}

/// Loading a file that ends before its contents do kills the process with `SIGBUS`.
fn require_whole(
    data: Data<'_>,
    mut ranges: impl Iterator<Item = (u64, u64)>,
) -> Result<(), Defect> {
    let length = data.len().unwrap_or(0);
    let whole = ranges.all(|(start, size)| size == 0 || start.saturating_add(size) <= length);
    whole.then_some(()).ok_or(Defect::Truncated)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn arch_from(machine: u16, x86_64: u16, aarch64: u16) -> Result<Arch, Defect> {
    match machine {
        _ if machine == x86_64 => Ok(Arch::X86_64),
        _ if machine == aarch64 => Ok(Arch::Aarch64),
        _ => Err(Defect::Foreign(None)),
    }
}
