//! The GPU code in a file. Only headers are read, which compression leaves as they are.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use cudascout_base::prelude::*;
use cudascout_base::{Version, files};
use cudascout_catalog::arch::Sm;

use super::Binary;
use crate::format::Ranges;

const MAGIC: u64 = 0xBA55_ED50;
const SECTIONS: [&str; 3] = [".nv_fatbin", "__nv_relfatbin", ".nv_fatb"];
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const FOR_ONE_GPU: u64 = 0x10_0000;
const FOR_A_FAMILY: u64 = 0x20_0000;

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
    /// Whether a GPU of this compute capability can run it.
    pub fn runs_on(&self, gpu: u32) -> bool {
        let (ours, is_same_major) = (self.arch.number, self.arch.number / 10 == gpu / 10);
        match (self.arch.suffix, self.ptx) {
            (Some('a'), _) => ours == gpu,
            (None, Some(_)) => ours <= gpu,
            _ => ours <= gpu && is_same_major,
        }
    }
}

/// Whether a file is a bare fat binary, as `nvcc -fatbin` writes.
pub fn is_fat_binary(path: &Path) -> bool {
    files::read_start(path, 4).is_ok_and(|start| start == MAGIC.to_le_bytes()[..4])
}

/// Whether a bare fat binary is as long as its header says.
pub fn is_whole_fat_binary(path: &Path) -> bool {
    let Ok(file) = Ranges::open(path) else { return false };
    let end = Header::<16>::read(&file, 0)
        .and_then(|header| header.number(6, 2).checked_add(header.number(8, 8)));
    end.is_some_and(|end| end <= file.size())
}

/// The distinct codes in a program, a library, an object or a bare fat binary.
pub fn gpu_code(path: &Path) -> Vec<GpuCode> {
    let Ok(file) = Ranges::open(path) else { return Vec::new() };
    let ranges = match Binary::open(path) {
        Ok(binary) => SECTIONS.iter().filter_map(|name| binary.section(name)).collect(),
        Err(_) => Vec::from_iter(Some(0..file.size())),
    };
    let mut codes = BTreeSet::new();
    for range in ranges {
        read_section(&file, range, &mut codes);
    }
    codes.into_iter().collect()
}

/// Reads until the section ends, or stops making sense.
fn read_section(file: &Ranges, section: Range<u64>, codes: &mut BTreeSet<GpuCode>) -> Option<()> {
    // A linker aligns each fat binary, and fills the gap with zeros.
    const WIDEST_GAP: u64 = 4096;
    let (mut at, mut gap) = (section.start, 0);
    while at.checked_add(16)? <= section.end && gap <= WIDEST_GAP {
        let header = Header::<16>::read(file, at)?;
        if header.number(0, 4) != MAGIC {
            (at, gap) = (at + 4, gap + 4);
            continue;
        }
        let mut entry_at = at + header.number(6, 2).max(16);
        (at, gap) = (entry_at.checked_add(header.number(8, 8))?, 0);
        while entry_at < at.min(section.end) {
            let entry = Header::<48>::read(file, entry_at)?;
            let flags = entry.number(40, 8);
            let suffix = [(FOR_ONE_GPU, 'a'), (FOR_A_FAMILY, 'f')]
                .into_iter()
                .find(|(bit, _)| flags & bit != 0);
            let arch =
                Sm { number: entry.number(28, 4) as u32, suffix: suffix.map(|(_, suffix)| suffix) };
            let version = Version::new(&[entry.number(26, 2) as u32, entry.number(24, 2) as u32]);
            if let kind @ (PTX | CUBIN) = entry.number(0, 2) {
                codes.insert(GpuCode { ptx: (kind == PTX).then_some(version), arch });
            }
            entry_at = entry_at
                .checked_add(entry.number(4, 4).max(48))?
                .checked_add(entry.number(8, 8))?;
        }
    }
    Some(())
}

struct Header<const N: usize>([u8; N]);

impl<const N: usize> Header<N> {
    fn read(file: &Ranges, at: u64) -> Option<Self> {
        file.bytes(at, N as u64).ok()?.first_chunk().copied().map(Self)
    }

    fn number(&self, offset: usize, width: usize) -> u64 {
        self.0[offset..][..width]
            .iter()
            .rev()
            .fold(0, |number, byte| number << 8 | u64::from(*byte))
    }
}
