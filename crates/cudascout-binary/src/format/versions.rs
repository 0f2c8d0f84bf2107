//! Reads version numbers from a file's contents, where no file name or metadata gives them.

use std::path::Path;

use cudascout_base::{Arch, Os, Version};

use super::{Binary, Ranges};

/// The CUDA runtime that a file has linked statically.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StaticRuntime {
    /// The runtime belongs to this CUDA release.
    Release(Version),
    /// The runtime's error messages are in the file, but its version number could not be found.
    Unknown,
}

impl Binary {
    /// Returns the CUDA runtime that is statically linked into the binary, if any. It is recognised
    /// by an error message and by machine code, and `strip` removes neither.
    pub fn static_runtime(&self) -> Option<StaticRuntime> {
        const MESSAGE: &[u8] = b"CUDA driver version is insufficient for CUDA runtime version";
        let constants = self.section(".rodata").or_else(|| self.section(".rdata"))?;
        self.file.find(constants, MESSAGE).ok()??;
        Some(self.runtime_release().map_or(StaticRuntime::Unknown, StaticRuntime::Release))
    }

    /// Finds the machine code of `cudaRuntimeGetVersion`, which stores one constant and returns 0.
    fn runtime_release(&self) -> Option<Version> {
        let file = &self.file;
        let is_at = |at: u64, bytes: &[u8]| {
            file.bytes(at, bytes.len() as u64).is_ok_and(|found| found == bytes)
        };
        let stored_by = |store: &'static [u8]| {
            move |end: u64| {
                let constant = end.checked_sub(2)?;
                is_at(constant.checked_sub(store.len() as u64)?, store)
                    .then(|| file.number(constant, 2).ok())?
            }
        };
        let release = |number: Option<u64>| {
            let number = number
                .filter(|n| (9000..30_000).contains(n) && n % 10 == 0 && n % 1000 < 200)?
                as u32;
            Some(Version::of_cuda_number(number))
        };
        let code = self.section(".text")?;
        match (self.platform.os(), self.platform.arch()) {
            // The pattern is: test rdi, rdi; je; mov dword [rdi], VERSION; xor eax, eax; ret
            (Os::Linux, Arch::X86_64) => file.find_map(code, b"\0\0\x31\xc0\xc3", |end| {
                release(stored_by(b"\x48\x85\xff\x74\x0b\xc7\x07")(end))
            }),
            // The pattern is: mov dword [rcx], VERSION; xor eax, eax; ret
            (_, Arch::X86_64) => {
                file.find_map(code, b"\0\0\x33\xc0\xc3", |end| release(stored_by(b"\xc7\x01")(end)))
            }
            // The pattern is: mov w2, #VERSION; mov w0, #0; str w2, [x1]; ret
            _ => file.find_map(code, b"\0\0\x80\x52\x22\0\0\xb9\xc0\x03\x5f\xd6", |end| {
                let instruction = file.number(end.checked_sub(4)?, 4).ok();
                release(
                    instruction
                        .filter(|instruction| instruction & 0xffe0_001f == 0x5280_0002)
                        .map(|instruction| instruction >> 5 & 0xffff),
                )
            }),
        }
    }

    /// Returns the four numbers that Windows shows as a DLL's file version.
    pub fn file_version(&self) -> Option<Version> {
        const SIGNATURE: u32 = 0xFEEF_04BD;
        let at = self.file.find(self.section(".rsrc")?, &SIGNATURE.to_le_bytes()).ok()??;
        let number = |offset| self.file.number(at + offset, 2).ok().map(|number| number as u32);
        Some(Version::new(&[number(10)?, number(8)?, number(14)?, number(12)?]))
    }
}

/// Returns the release that nvcc or ptxas would print for `--version`. The program is not run: the
/// text is found among its strings.
pub fn compiler_release(program: &Path) -> Option<Version> {
    const BANNER: &[u8] = b"compilation tools, release ";
    let file = Ranges::open(program).ok()?;
    file.find_map(0..file.size(), BANNER, |at| {
        let start = at + BANNER.len() as u64;
        let rest = file.bytes(start, (file.size() - start).min(16)).ok()?;
        Version::parse_exact(str::from_utf8(rest.split(|byte| *byte == b',').next()?).ok()?)
    })
}
