//! Makes room for one more program header, right after the others.
//!
//! The headers cannot move, since `strip` and older kernels expect them at the start of the file.
//! What follows them can, because only headers and the dynamic table point to it:
//!
//! ```text
//! before   headers | interpreter, notes | hash table | symbols ...
//! after    headers + 1 | interpreter, notes |  unused | symbols ...      hash table
//! ```
//!
//! The notes only shift. They stay in the first page, which is where a core dump keeps a build ID.

use std::ops::Range;

use cudascout_base::Defect;
use cudascout_binary::Layout;
use elf::abi;
use elf::section::SectionHeader;

use super::encode::SEGMENT_SIZE;

/// How far the notes move: enough for a program header, and a multiple of their alignment.
pub const NOTE_SHIFT: u64 = 64;

const DT_RELR: i64 = 36;
/// The dynamic tags that hold the address of a table which only the loader reads.
#[rustfmt::skip]
pub const TABLE_TAGS: [i64; 10] = [
    abi::DT_HASH, abi::DT_GNU_HASH, abi::DT_SYMTAB, abi::DT_STRTAB, abi::DT_VERSYM,
    abi::DT_VERDEF, abi::DT_VERNEED, abi::DT_RELA, abi::DT_JMPREL, DT_RELR,
];

/// What must move out of the way.
pub struct Room {
    /// The bytes of the notes and of the interpreter's path, which shift by [`NOTE_SHIFT`].
    pub notes: Range<u64>,
    /// The tables that move to the new segment.
    pub tables: Vec<Block>,
}

/// A part of the file that is mapped into memory.
pub struct Block {
    pub bytes: Range<u64>,
    pub address: u64,
}

impl Room {
    pub fn plan(layout: &Layout, sections: &[SectionHeader]) -> Result<Self, Defect> {
        let no_room = || Defect::Damaged("it has no room for another program header".to_owned());
        let headers_end = layout.header.e_phoff + layout.segments.len() as u64 * SEGMENT_SIZE;
        let is_note = |block: &Block| {
            layout.segments.iter().any(|it| {
                [abi::PT_NOTE, abi::PT_INTERP, abi::PT_GNU_PROPERTY].contains(&it.p_type)
                    && (it.p_offset..it.p_offset + it.p_filesz).contains(&block.bytes.start)
            })
        };
        let tag_of = |block: &Block| {
            TABLE_TAGS.into_iter().find(|tag| layout.value(*tag) == Some(block.address))
        };

        let mut blocks =
            if sections.is_empty() { blocks_by_segments(layout) } else { blocks(sections) };
        blocks.retain(|block| block.bytes.start >= headers_end);
        blocks.sort_by_key(|block| block.bytes.start);

        let mut room = Self { notes: headers_end..headers_end, tables: Vec::new() };
        let mut taken_until = headers_end + SEGMENT_SIZE;
        for block in blocks {
            if block.bytes.start >= taken_until {
                break;
            }
            if is_note(&block) {
                room.notes.end = room.notes.end.max(block.bytes.end);
                taken_until = room.notes.end.saturating_add(NOTE_SHIFT);
            } else if tag_of(&block).ok_or_else(no_room)? != abi::DT_STRTAB {
                // The strings move in any case.
                room.tables.push(block);
            }
        }
        let is_mapped = layout.segments.iter().any(|it| {
            it.p_type == abi::PT_LOAD
                && it.p_offset <= layout.header.e_phoff
                && taken_until <= it.p_offset + it.p_filesz
        });
        if is_mapped { Ok(room) } else { Err(no_room()) }
    }
}

fn blocks(sections: &[SectionHeader]) -> Vec<Block> {
    let is_mapped = |section: &&SectionHeader| {
        section.sh_flags & u64::from(abi::SHF_ALLOC) != 0
            && section.sh_type != abi::SHT_NOBITS
            && section.sh_size > 0
    };
    let block = |it: &SectionHeader| Block {
        bytes: it.sh_offset..it.sh_offset.saturating_add(it.sh_size),
        address: it.sh_addr,
    };
    sections.iter().filter(is_mapped).map(block).collect()
}

/// For a file without section headers. A table's size is not known there, so each is taken to
/// reach to the next table. Copying more than the table does no harm.
fn blocks_by_segments(layout: &Layout) -> Vec<Block> {
    let addresses = Vec::from_iter(TABLE_TAGS.iter().filter_map(|tag| layout.value(*tag)));
    let mut blocks = Vec::new();
    for segment in layout.segments.iter().filter(|segment| segment.p_filesz > 0) {
        let (offset, start) = (segment.p_offset, segment.p_vaddr);
        let end = start.saturating_add(segment.p_filesz);
        let block = |from: u64, to: u64| Block {
            bytes: offset + (from - start)..offset + (to - start),
            address: from,
        };
        if segment.p_type != abi::PT_LOAD {
            blocks.push(block(start, end));
            continue;
        }
        for &address in addresses.iter().filter(|address| (start..end).contains(address)) {
            let next =
                addresses.iter().copied().filter(|other| *other > address).fold(end, u64::min);
            blocks.push(block(address, next));
        }
    }
    blocks
}
