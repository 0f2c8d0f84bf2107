//! Lists the GPU code in a file.
//!
//! nvcc makes one *fat binary* of each source file. It holds an *image* of that file's kernels for
//! each architecture: a cubin, or PTX. Images may be compressed, but their headers never are, and
//! only the headers are read here.

mod embedded;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_catalog::arch::Sm;
use cudascout_catalog::compat::{self, Driver};

use super::Binary;
use crate::format::{Ranges, little_endian};

/// The first bytes of a fat binary: its magic number, format version and header size.
const SIGNATURE: &[u8] = b"\x50\xed\x55\xba\x01\0\x10\0";
const HEADER_SIZE: u64 = 16;
const MIN_ENTRY_HEADER_SIZE: u64 = 48;
const RELOCATABLE_SECTION: &str = "__nv_relfatbin";
const SECTIONS: [&str; 3] = [".nv_fatbin", RELOCATABLE_SECTION, ".nv_fatb"];
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

/// The CUDA release of the first driver that can decompress images that use zstd.
pub const FIRST_WITH_ZSTD: [u32; 2] = [12, 4];

/// One kind of GPU code: native code for an architecture, or PTX of a given version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuCode {
    /// The version of the PTX, or `None` for native code.
    pub ptx: Option<Version>,
    /// The GPU architecture that the code targets.
    pub arch: Sm,
}

impl fmt::Display for GpuCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ptx {
            Some(version) => write!(f, "compute_{} (PTX {version})", self.arch),
            None => write!(f, "sm_{}", self.arch),
        }
    }
}

impl GpuCode {
    /// Returns whether the code's architecture is compatible with `gpu`, a compute capability such
    /// as 86. The caller must check separately that the driver supports the PTX version.
    pub fn is_compatible_with(&self, gpu: u32, driver: Option<Driver>) -> bool {
        match self.ptx {
            Some(_) => compat::ptx_runs(self.arch, gpu),
            None => compat::native_code_runs(self.arch, gpu, driver),
        }
    }
}

/// Returns whether a file is a standalone fat binary, as `nvcc -fatbin` writes.
pub fn is_fat_binary(path: &Path) -> bool {
    files::read_start(path, 4).is_ok_and(|start| start == SIGNATURE[..4])
}

/// Returns whether a standalone fat binary is at least as long as its header says.
pub fn is_whole_fat_binary(path: &Path) -> bool {
    Ranges::open(path).is_ok_and(|file| end_of_fat_binary(&file, 0).is_some())
}

/// The cubins and PTX that hold the same kernels for different architectures: usually one fat
/// binary.
pub struct Unit {
    /// How the program loads this GPU code, such as through the CUDA runtime at start-up.
    pub origin: Origin,
    /// The cubins and the pieces of PTX.
    pub images: Vec<Image>,
    /// Whether the fat binary also has entries that are damaged or of an unknown kind. Such an
    /// entry may hold code for any GPU.
    pub has_unread_images: bool,
}

/// How a program loads one fat binary, cubin or piece of PTX (a [`Unit`]).
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// The CUDA runtime registers this fat binary at start-up, and takes its kernels from no other.
    Registered,
    /// This fat binary is an input of the device link (`-rdc`). The driver can link its PTX at run
    /// time.
    Relocatable,
    /// This GPU code is part of the program's data, as with `include_bytes!`, and the program's own
    /// code chooses and loads it.
    Embedded,
}

/// One cubin, or one piece of PTX.
pub struct Image {
    /// Whether the image is native code or PTX, and for which architecture.
    pub code: GpuCode,
    /// The image's byte range in the file.
    pub bytes: Range<u64>,
    /// The compression format and the decompressed size, if the image is compressed.
    pub compression: Option<(Compression, u64)>,
}

/// The formats that `fatbinary` compresses images in.
#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    /// One LZ4 block, without a frame.
    Lz4,
    /// One Zstandard frame.
    Zstd,
}

impl Image {
    /// Returns the number of bytes that the image takes in the file.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Reads the image's bytes from the file that it was found in, without decompressing them.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        Some(Ranges::open(path).ok()?.bytes(self.bytes.start, self.size()).ok()?.into_owned())
    }
}

/// The GPU code that was found in a program, a library, an object or a bare fat binary.
#[derive(Default)]
pub struct Contents {
    /// Each distinct kind of GPU code, such as `sm_80`, and whether every copy of that kind is
    /// compressed with zstd.
    pub codes: BTreeMap<GpuCode, bool>,
    /// All of the file's cubins and PTX, grouped by the fat binary that they are in.
    pub units: Vec<Unit>,
    /// Whether the file may hold more code than is listed, because an entry is damaged or of an
    /// unknown kind.
    pub is_partial: bool,
}

impl Contents {
    /// Reads only the sections that nvcc puts code in. This is quick and can prove that some code
    /// is present, but not that it is absent.
    pub fn of_sections(path: &Path) -> Self {
        Self::read(path, |file| match Binary::open(path) {
            Ok(binary) => SECTIONS.iter().filter_map(|name| binary.section(name)).collect(),
            Err(_) => Vec::from_iter(Some(0..file.size())),
        })
    }

    /// Searches the whole file, since cuFFT and others keep fat binaries among their data. Only
    /// this can show that code is absent.
    pub fn of_whole_file(path: &Path) -> Self {
        let mut whole = Self::read(path, |file| Vec::from_iter(Some(0..file.size())));
        whole.is_partial |= Self::of_sections(path).is_partial;
        whole
    }

    /// Searches the whole file, and adds the bare cubins and the PTX text among its constants,
    /// which is how Rust programs mostly carry their kernels.
    pub fn with_embedded_images(path: &Path) -> Self {
        let mut contents = Self::of_whole_file(path);
        for image in embedded::images(path, &contents.units) {
            contents.codes.insert(image.code, false);
            let images = vec![image];
            contents.units.push(Unit {
                origin: Origin::Embedded,
                images,
                has_unread_images: false,
            });
        }
        contents
    }

    fn read(path: &Path, ranges: impl FnOnce(&Ranges) -> Vec<Range<u64>>) -> Self {
        let Ok(file) = Ranges::open(path) else {
            return Self { is_partial: true, ..Self::default() };
        };
        let binary = Binary::open(path).ok();
        let sections = SECTIONS.map(|name| (name, binary.as_ref().and_then(|it| it.section(name))));
        let origin_at = |offset: u64| {
            let contains = |range: &Option<Range<u64>>| range.iter().any(|it| it.contains(&offset));
            match sections.iter().find(|(_, range)| contains(range)) {
                Some((RELOCATABLE_SECTION, _)) => Origin::Relocatable,
                Some(_) => Origin::Registered,
                None => Origin::Embedded,
            }
        };
        let mut contents = Self::default();
        for range in ranges(&file) {
            contents.read_range(&file, range, &origin_at);
        }
        for image in contents.units.iter().flat_map(|unit| &unit.images) {
            let is_zstd = matches!(image.compression, Some((Compression::Zstd, _)));
            *contents.codes.entry(image.code).or_insert(true) &= is_zstd;
        }
        contents
    }

    fn read_range(
        &mut self,
        file: &Ranges,
        mut range: Range<u64>,
        origin_at: &dyn Fn(u64) -> Origin,
    ) {
        loop {
            // The next fat binary usually follows immediately. Checking for that first avoids a
            // search, which reads far more than one header.
            let follows = !range.is_empty()
                && file.bytes(range.start, 8).is_ok_and(|bytes| bytes == SIGNATURE);
            let found =
                if follows { Ok(Some(range.start)) } else { file.find(range.clone(), SIGNATURE) };
            self.is_partial |= found.is_err();
            let Ok(Some(start)) = found else { return };

            let origin = origin_at(start);
            let mut unit = Unit { origin, images: Vec::new(), has_unread_images: false };
            let mut end = end_of_fat_binary(file, start);
            if end.is_some_and(|end| unit.read_entries(file, start + HEADER_SIZE..end).is_none()) {
                end = None;
            }
            unit.has_unread_images |= end.is_none();
            self.is_partial |= unit.has_unread_images;
            // After damage, the search goes on behind the last image, so that no byte is listed twice.
            let read_until = unit.images.last().map_or(start + HEADER_SIZE, |it| it.bytes.end);
            range.start = end.unwrap_or(read_until);
            self.units.push(unit);
        }
    }
}

impl Unit {
    /// Adds the image of each entry in `range`. Returns `None` at the first damaged entry.
    fn read_entries(&mut self, file: &Ranges, range: Range<u64>) -> Option<()> {
        let mut at = range.start;
        while at < range.end {
            let header = file.bytes(at, MIN_ENTRY_HEADER_SIZE).ok()?;
            let number = |offset: usize, width: usize| little_endian(&header[offset..][..width]);
            let (kind, flags) = (number(0, 2), number(40, 8));
            let start = at.checked_add(number(4, 4).max(MIN_ENTRY_HEADER_SIZE))?;
            let end = start.checked_add(number(8, 8))?;
            if [PTX, CUBIN].contains(&kind) {
                let suffix = value_for_flags(flags, [(ARCH_SPECIFIC, 'a'), (FAMILY_SPECIFIC, 'f')]);
                let version = Version::new(&[number(26, 2) as u32, number(24, 2) as u32]);
                let arch = Sm { number: number(28, 4) as u32, suffix };
                let code = GpuCode { ptx: (kind == PTX).then_some(version), arch };
                let format =
                    value_for_flags(flags, [(ZSTD, Compression::Zstd), (LZ4, Compression::Lz4)]);
                self.images.push(match format {
                    // Padding follows the compressed bytes, so their length has a field of its own.
                    Some(format) => Image {
                        code,
                        bytes: start..end.min(start.saturating_add(number(16, 4))),
                        compression: Some((format, file.number(at + 56, 8).unwrap_or(0))),
                    },
                    None => Image { code, bytes: start..end, compression: None },
                });
            } else {
                // Other kinds are code for link-time optimisation, or cubins that `--concat` has
                // joined.
                self.has_unread_images = true;
            }
            at = end;
        }
        (at == range.end).then_some(())
    }
}

/// Returns the value paired with the first of `bits` that is set in `flags`.
fn value_for_flags<T>(flags: u64, bits: [(u64, T); 2]) -> Option<T> {
    bits.into_iter().find(|(bit, _)| flags & bit != 0).map(|(_, value)| value)
}

/// Returns the end offset of the fat binary at `start`, or `None` if it overruns the file.
fn end_of_fat_binary(file: &Ranges, start: u64) -> Option<u64> {
    let end = (start + HEADER_SIZE).checked_add(file.number(start + 8, 8).ok()?)?;
    (end <= file.size()).then_some(end)
}

/// Returns whether a binary has one of the sections that nvcc puts GPU code in.
pub fn has_gpu_code(binary: &Binary) -> bool {
    SECTIONS.iter().any(|name| binary.section(name).is_some())
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::{fake_binary, scratch, write};

    use super::*;

    #[test]
    fn a_fat_binary_that_starts_within_an_entry_of_a_damaged_one_is_not_listed() {
        // The inner one's header lies in the outer's first entry. They share the second, and the third is damaged.
        let (mut bytes, inner) = (fake_binary::fatbin(&[80, 90, 90]), fake_binary::fatbin(&[75]));
        bytes[64..64 + inner.len()].copy_from_slice(&inner);
        bytes[144..].fill(0xff);
        let folder = scratch();
        write(folder.path().join("k"), bytes);
        let contents = Contents::of_whole_file(&folder.path().join("k"));
        assert!(contents.is_partial);
        assert_eq!(contents.units.len(), 1);
    }
}
