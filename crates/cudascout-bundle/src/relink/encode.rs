//! Writes ELF's 64-bit, little-endian structures. The `elf` crate only reads them.

use elf::section::SectionHeader;
use elf::segment::ProgramHeader;

pub const SEGMENT_SIZE: u64 = 56;
pub const SECTION_SIZE: u64 = 64;

pub fn segments(segments: &[ProgramHeader]) -> Vec<u8> {
    words(segments.iter().flat_map(|it| {
        let kind = pair(it.p_type, it.p_flags);
        [kind, it.p_offset, it.p_vaddr, it.p_paddr, it.p_filesz, it.p_memsz, it.p_align]
    }))
}

pub fn sections(sections: &[SectionHeader]) -> Vec<u8> {
    words(sections.iter().flat_map(|it| {
        let (kind, links) = (pair(it.sh_name, it.sh_type), pair(it.sh_link, it.sh_info));
        [
            kind,
            it.sh_flags,
            it.sh_addr,
            it.sh_offset,
            it.sh_size,
            links,
            it.sh_addralign,
            it.sh_entsize,
        ]
    }))
}

pub fn words(words: impl Iterator<Item = u64>) -> Vec<u8> {
    words.flat_map(u64::to_le_bytes).collect()
}

/// Two 32-bit fields that follow each other, as one 64-bit word.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}
