//! Minimal ELF, PE and archive files, which declare only their platform and their dependencies.

use cudascout::{Arch, Os, Platform};

pub fn library(platform: Platform, needs: &[&str]) -> Vec<u8> {
    match platform.os() {
        Os::Linux => elf(platform.arch(), needs),
        _ => pe(platform.arch(), needs),
    }
}

pub fn archive(platform: Platform) -> Vec<u8> {
    let object = match platform.os() {
        Os::Linux => elf(platform.arch(), &[]),
        _ => pe(platform.arch(), &[]).split_off(PE_HEADERS + 4),
    };
    let header = format!("!<arch>\n{:48}{:<10}`\n", "object.o/", object.len());
    [header.into_bytes(), object].concat()
}

/// A file under construction: little-endian numbers at fixed offsets.
struct Bytes(Vec<u8>);

impl Bytes {
    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.0.resize(self.0.len().max(offset + bytes.len()), 0);
        self.0[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Writes each `(offset, width, value)` relative to `base`.
    fn fields(&mut self, base: usize, fields: &[(usize, usize, usize)]) {
        for (offset, width, value) in fields {
            self.put(base + offset, &(*value as u64).to_le_bytes()[..*width]);
        }
    }
}

fn elf(arch: Arch, needs: &[&str]) -> Vec<u8> {
    const SEGMENTS: usize = 64;
    const DYNAMIC: usize = SEGMENTS + 2 * 56;
    let (dt_needed, dt_strtab, pt_load, pt_dynamic) = (1, 5, 1, 2);
    let strings = DYNAMIC + (needs.len() + 2) * 16;

    let mut file = Bytes(b"\x7fELF\x02\x01\x01".to_vec());
    let machine = if arch == Arch::X86_64 { 62 } else { 183 };
    file.fields(16, &[(0, 2, 3), (2, 2, machine), (4, 4, 1), (16, 8, SEGMENTS)]);
    file.fields(52, &[(0, 2, 64), (2, 2, 56), (4, 2, 2)]);
    file.fields(DYNAMIC, &[(0, 8, dt_strtab), (8, 8, strings)]);
    file.put(strings, b"\0");
    for (index, name) in needs.iter().enumerate() {
        let end = file.0.len();
        file.fields(DYNAMIC + (index + 1) * 16, &[(0, 8, dt_needed), (8, 8, end - strings)]);
        file.put(end, format!("{name}\0").as_bytes());
    }
    file.fields(SEGMENTS, &[(0, 4, pt_load), (32, 8, file.0.len())]);
    file.fields(SEGMENTS + 56, &[(0, 4, pt_dynamic), (8, 8, DYNAMIC), (32, 8, strings - DYNAMIC)]);
    file.0
}

const PE_HEADERS: usize = 64;

fn pe(arch: Arch, needs: &[&str]) -> Vec<u8> {
    const OPTIONAL: usize = PE_HEADERS + 24;
    const SECTION: usize = OPTIONAL + 240;
    const IMPORTS: usize = 512;

    let mut file = Bytes(b"MZ".to_vec());
    let machine = if arch == Arch::X86_64 { 0x8664 } else { 0xaa64 };
    file.fields(60, &[(0, 4, PE_HEADERS)]);
    file.put(PE_HEADERS, b"PE\0\0");
    file.fields(PE_HEADERS, &[(4, 2, machine), (6, 2, 1), (20, 2, 240)]);
    file.put(IMPORTS + needs.len() * 20, &[0; 20]);
    for (index, name) in needs.iter().enumerate() {
        let end = file.0.len();
        file.fields(IMPORTS + index * 20, &[(12, 4, end), (16, 4, IMPORTS + needs.len() * 20)]);
        file.put(end, format!("{name}\0").as_bytes());
    }
    let size = file.0.len() - IMPORTS;
    file.fields(OPTIONAL, &[(0, 2, 0x20b), (108, 4, 16), (120, 4, IMPORTS), (124, 4, size)]);
    file.fields(SECTION, &[(8, 4, size), (12, 4, IMPORTS), (16, 4, size), (20, 4, IMPORTS)]);
    file.0
}

/// Returns an `ld.so.cache` in glibc's new format, which lists `paths` in order.
pub fn ld_cache(arch: Arch, paths: &[&str]) -> Vec<u8> {
    let mut file = Bytes(b"glibc-ld.so.cache1.1".to_vec());
    file.fields(20, &[(0, 4, paths.len())]);
    file.put(48 + paths.len() * 24, b"\0");
    let flags = if arch == Arch::X86_64 { 0x0303 } else { 0x0a03 };
    for (index, path) in paths.iter().enumerate() {
        let start = file.0.len();
        let name = start + path.rfind('/').unwrap() + 1;
        file.fields(48 + index * 24, &[(0, 4, flags), (4, 4, name), (8, 4, start)]);
        file.put(start, format!("{path}\0").as_bytes());
    }
    file.0
}

/// Returns a fat binary with an empty cubin for each GPU.
pub fn fatbin(gpus: &[usize]) -> Vec<u8> {
    let mut file = Bytes(Vec::new());
    file.fields(0, &[(0, 4, 0xba55_ed50), (4, 2, 1), (6, 2, 16), (8, 8, gpus.len() * 64)]);
    for (index, gpu) in gpus.iter().enumerate() {
        file.fields(16 + index * 64, &[(0, 2, 2), (4, 4, 64), (28, 4, *gpu), (56, 8, 0)]);
    }
    file.0
}
