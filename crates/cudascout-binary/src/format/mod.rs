//! Reading ELF and PE files, a few small ranges at a time.

mod elf;
mod names;
mod pe;
mod ranges;
mod refusal;
mod symbol_versions;
mod versions;

use std::path::Path;

use cudascout_base::{Defect, Os, Platform, files};

pub use self::elf::Layout;
pub use self::ranges::{Ranges, little_endian};
pub use self::refusal::Refusal;
pub use self::symbol_versions::{SymbolVersions, VersionNeed};
pub use self::versions::{StaticRuntime, compiler_release};

const MAX_NAME_SIZE: u64 = 4096;

/// An open shared library or program, whose headers have been checked against the file's size.
pub struct Binary {
    file: Ranges,
    platform: Platform,
}

/// What the loader reads from a binary to find its dependencies.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// The name that files which link this library record and ask the loader for.
    pub soname: Option<String>,
    /// The libraries that the binary links (`DT_NEEDED`, or its imported DLLs), in order.
    pub needed: Vec<String>,
    /// The `RPATH`: folders to search for the binary's dependencies, direct and indirect.
    pub rpath: Option<String>,
    /// The `RUNPATH`: folders to search for the binary's direct dependencies only.
    pub runpath: Option<String>,
    /// Whether the binary was linked with `-z nodefaultlib`. The loader then does not take its
    /// dependencies from the default folders, even through `ld.so.cache`.
    pub skips_default_folders: bool,
}

/// A symbol that a binary cannot be loaded without.
#[derive(Clone, Debug)]
pub struct Import {
    /// The symbol's mangled name.
    pub name: String,
    /// The library that should define the symbol, if the binary names one.
    pub library: Option<String>,
    /// The required symbol version, such as `GLIBC_2.34`.
    pub version: Option<String>,
}

impl Binary {
    /// Opens an ELF or PE file.
    pub fn open(path: &Path) -> Result<Self, Defect> {
        let file = Ranges::open(path)?;
        let platform = match magic(&file)? {
            [0x7f, b'E', b'L', b'F'] => Platform::new(Os::Linux, elf::check(&file)?),
            [b'M', b'Z', ..] => Platform::new(Os::Windows, pe::Headers::read(&file)?.arch),
            _ => return Err(Defect::NotBinary),
        };
        Ok(Self { file, platform })
    }

    /// Opens a binary that must be built for `platform`.
    pub fn open_for(path: &Path, platform: Platform) -> Result<Self, Defect> {
        let binary = Self::open(path)?;
        require_platform(binary.platform, platform).map(|()| binary)
    }

    /// Returns the platform that the binary is built for.
    pub fn platform(&self) -> Platform {
        self.platform
    }

    /// Returns the byte range of the named section in the file.
    pub fn section(&self, name: &str) -> Option<std::ops::Range<u64>> {
        match self.platform.os() {
            Os::Linux => elf::section(&self.file, name),
            _ => pe::Headers::read(&self.file).ok()?.section(name),
        }
    }

    /// Returns the file's size in bytes.
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// Returns the libraries that the binary links, and its search paths.
    pub fn links(&self) -> Result<Links, Defect> {
        match self.platform.os() {
            Os::Linux => elf::links(&self.file),
            _ => pe::Headers::read(&self.file)?.links(),
        }
    }

    /// Returns whether the binary is an executable, and not a library or an object file.
    pub fn is_program(&self) -> Result<bool, Defect> {
        match self.platform.os() {
            Os::Linux => elf::is_program(&self.file),
            _ => pe::Headers::read(&self.file)?.is_program(),
        }
    }

    /// Returns the symbols that the binary imports, except weak symbols.
    pub fn imports(&self) -> Result<Vec<Import>, Defect> {
        match self.platform.os() {
            Os::Linux => elf::imports(&self.file),
            _ => pe::Headers::read(&self.file)?.imports(),
        }
    }

    /// Returns the names of the symbols that the binary exports.
    pub fn exports(&self) -> Result<Vec<Box<[u8]>>, Defect> {
        match self.platform.os() {
            Os::Linux => elf::exports(&self.file),
            _ => pe::Headers::read(&self.file)?.exports(),
        }
    }

    /// Returns the symbol versions that the binary needs and defines. A Windows file has none.
    pub fn symbol_versions(&self) -> Result<SymbolVersions, Defect> {
        match self.platform.os() {
            Os::Linux => SymbolVersions::read(&self.file),
            _ => Ok(SymbolVersions::default()),
        }
    }

    /// Returns the properties of the headers that may make glibc refuse to load the binary.
    pub fn refusals(&self) -> Result<Vec<Refusal>, Defect> {
        match self.platform.os() {
            Os::Linux => Refusal::all_in(&self.file),
            _ => Ok(Vec::new()),
        }
    }

    /// Returns whether this binary, opened from `path`, is a stub: a library that is only for
    /// linking against, and does not work at run time.
    pub fn is_stub_at(&self, path: &Path) -> bool {
        path.ancestors().skip(1).take(2).any(|at| at.ends_with("stubs")) || self.looks_like_stub()
    }

    /// Recognises a stub by its contents, since it may have been copied out of the `stubs` folder.
    fn looks_like_stub(&self) -> bool {
        const LARGEST_STUB: u64 = 256 * 1024;
        const FEWEST_DRIVER_FUNCTIONS: usize = 200;
        if self.platform.os() != Os::Linux || self.size() > LARGEST_STUB {
            return false;
        }
        let bytes = self.file.bytes(0, self.size()).unwrap_or_default();
        let contains = |message: &str| memchr::memmem::find(&bytes, message.as_bytes()).is_some();
        // The driver's stub has no such message, but it exports the whole API and links no library.
        let is_api_without_dependencies = || {
            self.links().is_ok_and(|links| links.needed.is_empty())
                && self.exports().is_ok_and(|exports| exports.len() >= FEWEST_DRIVER_FUNCTIONS)
        };
        contains("using the stub version of")
            || contains("GDK package is a stub")
            || is_api_without_dependencies()
    }
}

/// Returns whether the file at `path` is a stub: a library that is only for linking against.
pub fn is_stub(path: &Path) -> bool {
    Binary::open(path).is_ok_and(|library| library.is_stub_at(path))
}

/// Checks that a file is a static library, and that its first object is built for `platform`.
pub fn check_archive(path: &Path, platform: Platform) -> Result<(), Defect> {
    const MEMBER_HEADER: u64 = 60;
    let file = Ranges::open(path)?;
    if magic(&file)? != *b"!<ar" {
        return Err(Defect::NotBinary);
    }
    let mut at = b"!<arch>\n".len() as u64;
    while at != file.size() {
        let header = file.bytes(at, MEMBER_HEADER)?;
        at += MEMBER_HEADER;
        // The symbol and name tables come first, under names that start with a slash. A slash
        // followed by a number is an object file with a long name.
        if header[0] != b'/' || header[1].is_ascii_digit() {
            let built_for = match (&*file.bytes(at, 4)?, pe::arch(&file, at)) {
                (b"\x7fELF", _) => Platform::new(Os::Linux, elf::arch(&file, at)?),
                (_, Ok(arch)) => Platform::new(Os::Windows, arch),
                // Import records and LLVM bitcode have no machine type at this offset.
                _ => return Ok(()),
            };
            return require_platform(built_for, platform);
        }
        let size = String::from_utf8_lossy(&header[48..58]).trim().parse::<u64>();
        at += size.map_err(|error| Defect::Damaged(error.to_string()))?.next_multiple_of(2);
    }
    Ok(())
}

fn magic(file: &Ranges) -> Result<[u8; 4], Defect> {
    match *file.bytes(0, file.size().min(4))? {
        [] => Err(Defect::Empty),
        [a, b, c, d] => Ok([a, b, c, d]),
        [0x7f | b'M' | b'!', ..] => Err(Defect::Truncated),
        _ => Err(Defect::NotBinary),
    }
}

fn require_platform(built_for: Platform, wanted: Platform) -> Result<(), Defect> {
    // This holds on Windows on Arm too: a process there loads only DLLs of its own architecture.
    if built_for == wanted { Ok(()) } else { Err(Defect::Foreign(Some(built_for))) }
}

/// Returns the name that a program linked to `library` will ask the loader for: the soname, or else
/// the file name.
pub fn loader_name(library: &Path) -> String {
    let soname = Binary::open(library)
        .and_then(|library| library.links())
        .ok()
        .and_then(|links| links.soname);
    soname
        .filter(|soname| !soname.contains(['/', '\n']))
        .unwrap_or_else(|| files::name_of(library).to_owned())
}
