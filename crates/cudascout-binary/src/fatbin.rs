//! The GPU code in a file. Only headers are read, which compression leaves as they are.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_catalog::arch::Sm;
use cudascout_catalog::compat::{self, Driver};

use super::Binary;
use crate::format::{Ranges, little_endian};

/// The magic number, the format's version, and the size of the header.
const START: &[u8] = b"\x50\xed\x55\xba\x01\0\x10\0";
const HEADER_SIZE: u64 = 16;
const SHORTEST_ENTRY: u64 = 48;
const SECTIONS: [&str; 3] = [".nv_fatbin", "__nv_relfatbin", ".nv_fatb"];
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const ZSTD: u64 = 0x8000;
const FOR_ONE_GPU: u64 = 0x10_0000;
const FOR_A_FAMILY: u64 = 0x20_0000;

/// The CUDA release of the first driver that can unpack zstd.
pub const FIRST_WITH_ZSTD: [u32; 2] = [12, 4];

/// Native code for an architecture, or PTX of a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuCode {
    /// The version of the PTX, or `None` for native code.
    pub ptx: Option<Version>,
    /// What it is built for.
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
    /// Whether it suits a GPU. The driver must also know the version of any PTX.
    pub fn suits(&self, gpu: u32, driver: Option<Driver>) -> bool {
        match self.ptx {
            Some(_) => compat::ptx_runs(self.arch, gpu),
            None => compat::native_code_runs(self.arch, gpu, driver),
        }
    }
}

/// Whether a file is a bare fat binary, as `nvcc -fatbin` writes.
pub fn is_fat_binary(path: &Path) -> bool {
    files::read_start(path, 4).is_ok_and(|start| start == START[..4])
}

/// Whether a bare fat binary is as long as its header says.
pub fn is_whole_fat_binary(path: &Path) -> bool {
    Ranges::open(path).is_ok_and(|file| end_of_fat_binary(&file, 0).is_some())
}

/// The GPU code that was found in a program, a library, an object or a bare fat binary.
#[derive(Default)]
pub struct Contents {
    /// Each distinct kind of code, and whether all of that kind is compressed with zstd.
    pub codes: BTreeMap<GpuCode, bool>,
    /// Something was met that may hold more: a damaged entry, or a sort that is not read here.
    pub is_partial: bool,
}

impl Contents {
    /// Reads the sections that nvcc puts code in. That is quick, and can prove that code is there.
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

    fn read(path: &Path, ranges: impl FnOnce(&Ranges) -> Vec<Range<u64>>) -> Self {
        let mut contents = Self::default();
        match Ranges::open(path) {
            Ok(file) => {
                ranges(&file).into_iter().for_each(|range| contents.read_range(&file, range))
            }
            Err(_) => contents.is_partial = true,
        }
        contents
    }

    fn read_range(&mut self, file: &Ranges, mut range: Range<u64>) {
        loop {
            // The next one usually follows at once, and searching reads much more than a header.
            let follows =
                !range.is_empty() && file.bytes(range.start, 8).is_ok_and(|bytes| bytes == START);
            let found =
                if follows { Ok(Some(range.start)) } else { file.find(range.clone(), START) };
            self.is_partial |= found.is_err();
            let Ok(Some(start)) = found else { return };
            let end = end_of_fat_binary(file, start);
            let is_read =
                end.and_then(|end| self.read_entries(file, start + HEADER_SIZE..end)).is_some();
            self.is_partial |= !is_read;
            range.start = end.filter(|_| is_read).unwrap_or(start + HEADER_SIZE);
        }
    }

    fn read_entries(
        &mut self,
        file: &Ranges,
        Range { start: mut at, end }: Range<u64>,
    ) -> Option<()> {
        while at < end {
            let header = file.bytes(at, SHORTEST_ENTRY).ok()?;
            let number = |offset: usize, width: usize| little_endian(&header[offset..][..width]);
            let flags = number(40, 8);
            let suffix = [(FOR_ONE_GPU, 'a'), (FOR_A_FAMILY, 'f')]
                .into_iter()
                .find(|(bit, _)| flags & bit != 0);
            let arch =
                Sm { number: number(28, 4) as u32, suffix: suffix.map(|(_, suffix)| suffix) };
            let version = Version::new(&[number(26, 2) as u32, number(24, 2) as u32]);
            match number(0, 2) {
                kind @ (PTX | CUBIN) => {
                    let code = GpuCode { ptx: (kind == PTX).then_some(version), arch };
                    *self.codes.entry(code).or_insert(true) &= flags & ZSTD != 0;
                }
                // Such as code for link-time optimisation, or cubins that `--concat` has joined.
                _ => self.is_partial = true,
            }
            at = at.checked_add(number(4, 4).max(SHORTEST_ENTRY))?.checked_add(number(8, 8))?;
        }
        (at == end).then_some(())
    }
}

/// Where the fat binary at `start` ends, if that is within the file.
fn end_of_fat_binary(file: &Ranges, start: u64) -> Option<u64> {
    let end = (start + HEADER_SIZE).checked_add(file.number(start + 8, 8).ok()?)?;
    (end <= file.size()).then_some(end)
}

/// Whether a program or a library has one of the sections that nvcc puts code in.
pub fn has_gpu_code(binary: &Binary) -> bool {
    SECTIONS.iter().any(|name| binary.section(name).is_some())
}
