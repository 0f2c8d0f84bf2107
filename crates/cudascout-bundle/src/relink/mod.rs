//! Gives a copy of a Linux program or library a new rpath, and more libraries to load.
//!
//! The dynamic table and its strings have no room to grow, so new ones go in a segment that is
//! appended to the file. No code and no data moves. [`room`] makes space for that segment's header.
//!
//! `patchelf` does the same job, but users would have to install it, and the data that follows an
//! ELF image is no longer at the file's end afterwards. The `object-rewrite` crate rebuilds the
//! whole file, and drops that data.

mod dynamic;
mod encode;
mod room;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use cudascout_base::Defect;
use cudascout_binary::Layout;
use elf::abi;
use elf::section::SectionHeader;
use elf::segment::ProgramHeader;

use self::dynamic::DynamicTable;
use self::room::{NOTE_SHIFT, Room};

/// The alignment of each table in the new segment. No table of the loader needs more.
const TABLE_ALIGNMENT: u64 = 16;
/// No offset or size in a sound file is larger, and sums of a few smaller ones cannot overflow.
const ADDRESS_SPACE: u64 = 1 << 47;
/// Where the ELF header has the offset of the section headers, and the number of segments.
const E_SHOFF: u64 = 40;
const E_PHNUM: u64 = 56;

/// Changes the file at `path` in place. Returns whether other data follows its ELF image.
///
/// The rpath is a `DT_RPATH`, which beats `LD_LIBRARY_PATH`; an empty one is left out.
///
/// Data after the image, as a self-extracting program has, stays at its offset and is repeated at
/// the new end of the file. So the program finds it whether it counts from the file's start, from
/// its end, or from the end of the image.
pub fn relink(path: &Path, rpath: &str, libraries: &[&String]) -> Result<bool, Defect> {
    let (layout, mut sections) = Layout::read(path)?;
    if layout
        .segments
        .iter()
        .any(|it| it.p_offset.max(it.p_filesz).max(it.p_memsz) >= ADDRESS_SPACE)
    {
        return Err(Defect::Damaged("a segment has an impossible offset or size".to_owned()));
    }
    let file = File::options().read(true).write(true).open(path)?;
    let (trailing, old_size) = (trailing_data(path)?, file.metadata()?.len());
    let room = Room::plan(&layout, &sections)?;
    let mut dynamic = DynamicTable::read(&file, &layout)?;
    dynamic.remove_search_paths(&file)?;
    dynamic.add(rpath, libraries);

    let mut segment = NewSegment::after(&layout, old_size)?;
    for table in &room.tables {
        let moved = segment.append(&read_range(&file, table.bytes.clone())?);
        dynamic.repoint(table.address, moved.address);
        move_section(&mut sections, table.bytes.start, moved);
    }
    let strings = segment.append(&dynamic.strings);
    move_section(&mut sections, dynamic.strings_offset, strings);
    let records = segment.append(&dynamic.encode(strings.address));

    let mut segments = layout.segments.clone();
    for old in &mut segments {
        match old.p_type {
            abi::PT_DYNAMIC => {
                move_section(&mut sections, old.p_offset, records);
                *old = records.header(abi::PT_DYNAMIC, 8);
            }
            abi::PT_PHDR => {
                old.p_filesz += encode::SEGMENT_SIZE;
                old.p_memsz += encode::SEGMENT_SIZE;
            }
            abi::PT_LOAD => {}
            _ if room.notes.contains(&old.p_offset) => {
                old.p_offset += NOTE_SHIFT;
                old.p_vaddr = old.p_vaddr.wrapping_add(NOTE_SHIFT);
                old.p_paddr = old.p_paddr.wrapping_add(NOTE_SHIFT);
            }
            _ => {}
        }
    }
    for note in sections.iter_mut().filter(|section| room.notes.contains(&section.sh_offset)) {
        note.sh_offset += NOTE_SHIFT;
        note.sh_addr = note.sh_addr.wrapping_add(NOTE_SHIFT);
    }
    // Loadable segments must be listed in the order of their addresses.
    let after_loads =
        segments.iter().rposition(|it| it.p_type == abi::PT_LOAD).map_or(0, |i| i + 1);
    segments.insert(after_loads, segment.header());

    write_at(&file, room.notes.start + NOTE_SHIFT, &read_range(&file, room.notes.clone())?)?;
    write_at(&file, layout.header.e_phoff, &encode::segments(&segments))?;
    write_at(&file, E_PHNUM, &(segments.len() as u16).to_le_bytes())?;
    write_at(&file, segment.offset, &segment.bytes)?;
    // Go's linker puts the section headers where the new program header goes, so they always move.
    if !sections.is_empty() {
        let offset = file.metadata()?.len().next_multiple_of(8);
        write_at(&file, offset, &encode::sections(&sections))?;
        write_at(&file, E_SHOFF, &offset.to_le_bytes())?;
    }
    write_at(&file, file.metadata()?.len(), &trailing)?;
    Ok(!trailing.is_empty())
}

/// Returns the data after a file's ELF image. Zeros alone are padding, such as patchelf leaves.
pub fn trailing_data(path: &Path) -> Result<Vec<u8>, Defect> {
    let ((layout, sections), file) = (Layout::read(path)?, File::open(path)?);
    let size = file.metadata()?.len();
    let data = read_range(&file, image_end(&layout, &sections).min(size)..size)?;
    Ok(if data.iter().all(|byte| *byte == 0) { Vec::new() } else { data })
}

/// Returns the warning for a relinked file that has data after its image. One way of finding such
/// data cannot be kept working: reading from a fixed offset up to the file's end.
pub fn trailing_data_warning(file: &str) -> String {
    format!(
        "{file} has data after its ELF image; that is kept at its offset and repeated at the end of the file, which has grown, so check that the file still finds it"
    )
}

/// Where a table lies in the file and in memory.
#[derive(Clone, Copy)]
struct Placement {
    offset: u64,
    address: u64,
    size: u64,
}

impl Placement {
    /// The loader writes to the dynamic table, for debuggers, so the segment is writable.
    fn header(self, p_type: u32, p_align: u64) -> ProgramHeader {
        ProgramHeader {
            p_type,
            p_flags: abi::PF_R | abi::PF_W,
            p_offset: self.offset,
            p_vaddr: self.address,
            p_paddr: self.address,
            p_filesz: self.size,
            p_memsz: self.size,
            p_align,
        }
    }
}

/// The segment that is appended to the file, and mapped above all others.
struct NewSegment {
    offset: u64,
    address: u64,
    alignment: u64,
    bytes: Vec<u8>,
}

impl NewSegment {
    fn after(layout: &Layout, file_size: u64) -> Result<Self, Defect> {
        let loads = || layout.segments.iter().filter(|segment| segment.p_type == abi::PT_LOAD);
        // The file's own alignment says which page sizes it supports.
        let alignment = loads().map(|load| load.p_align).fold(0x1000, u64::max);
        let end = loads().map(|load| load.p_vaddr.saturating_add(load.p_memsz)).fold(0, u64::max);
        if end.max(alignment) >= ADDRESS_SPACE || layout.segments.len() >= usize::from(u16::MAX - 1)
        {
            return Err(Defect::Damaged("it has no room for a segment".to_owned()));
        }
        let offset = file_size.next_multiple_of(TABLE_ALIGNMENT);
        let address = end.next_multiple_of(alignment) + offset % alignment;
        Ok(Self { offset, address, alignment, bytes: Vec::new() })
    }

    fn append(&mut self, table: &[u8]) -> Placement {
        let start = (self.bytes.len() as u64).next_multiple_of(TABLE_ALIGNMENT);
        self.bytes.resize(start as usize, 0);
        self.bytes.extend(table);
        let size = table.len() as u64;
        Placement { offset: self.offset + start, address: self.address + start, size }
    }

    fn header(&self) -> ProgramHeader {
        let size = self.bytes.len() as u64;
        Placement { offset: self.offset, address: self.address, size }
            .header(abi::PT_LOAD, self.alignment)
    }
}

/// Tells `strip`, `readelf` and debuggers, which go by the sections, that a table has moved.
fn move_section(sections: &mut [SectionHeader], old_offset: u64, new: Placement) {
    let is_it = |section: &&mut SectionHeader| {
        section.sh_offset == old_offset && section.sh_size > 0 && section.sh_type != abi::SHT_NOBITS
    };
    if let Some(section) = sections.iter_mut().find(is_it) {
        (section.sh_offset, section.sh_addr, section.sh_size) = (new.offset, new.address, new.size);
    }
}

/// Returns the offset after the last byte that any header of the file accounts for.
fn image_end(layout: &Layout, sections: &[SectionHeader]) -> u64 {
    let stored =
        sections.iter().filter(|it| ![abi::SHT_NULL, abi::SHT_NOBITS].contains(&it.sh_type));
    let segments = layout.segments.iter().filter(|it| it.p_filesz > 0);
    let extents = (stored.map(|section| (section.sh_offset, section.sh_size)))
        .chain(segments.map(|segment| (segment.p_offset, segment.p_filesz)))
        .chain([(layout.header.e_shoff, sections.len() as u64 * encode::SECTION_SIZE)]);
    extents.map(|(offset, size)| offset.saturating_add(size)).fold(0, u64::max)
}

fn read_range(mut file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}
