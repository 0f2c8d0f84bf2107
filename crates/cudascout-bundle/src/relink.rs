//! Giving a Linux program a new rpath, and more libraries to load.
//!
//! Neither its dynamic records nor their names have room to grow. So new ones go in a segment at the
//! end of the file, and nothing else moves. The header of that segment takes the place of a note's,
//! which no loader needs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use cudascout_base::Defect;
use cudascout_binary::Layout;
use elf::abi;
use elf::segment::ProgramHeader;

const RECORD_SIZE: u64 = 16;
/// The largest that an Arm kernel may use.
const PAGE: u64 = 0x1_0000;
/// Where a section's header has its address, which its offset and its size follow.
const SECTION_ADDRESS: u64 = 16;

/// Changes the file in place. The rpath is of the old kind, which beats `LD_LIBRARY_PATH`.
pub fn relink(program: &Path, rpath: &str, libraries: &[&String]) -> Result<(), Defect> {
    let (layout, sections) = Layout::read(program)?;
    let mut file = File::options().read(true).write(true).open(program)?;
    let damaged = |what: &str| Defect::Damaged(format!("it has no {what}"));

    let old_names = layout.names_offset().zip(layout.value(abi::DT_STRSZ));
    let (old_names, length) = old_names.ok_or_else(|| damaged("dynamic names"))?;
    let mut names = Vec::new();
    file.seek(SeekFrom::Start(old_names))?;
    (&file).take(length).read_to_end(&mut names)?;
    let mut records = new_records(&layout, &mut names, rpath, libraries);

    let offset = file.metadata()?.len().next_multiple_of(RECORD_SIZE);
    let end =
        layout.segments.iter().map(|segment| segment.p_vaddr.saturating_add(segment.p_memsz)).max();
    let end = end.filter(|end| *end < 1 << 48).ok_or_else(|| damaged("room for a segment"))?;
    let address = end.next_multiple_of(PAGE) + offset % PAGE;
    let (records_size, names_size) = (records.len() as u64 * RECORD_SIZE, names.len() as u64);
    for (tag, value) in &mut records {
        match *tag {
            abi::DT_STRTAB => *value = address + records_size,
            abi::DT_STRSZ => *value = names_size,
            _ => {}
        }
    }
    let records = records.iter().flat_map(|(tag, value)| [*tag as u64, *value]);
    write_at(&mut file, offset, &[little_endian(records), names].concat())?;

    // The loader writes to the records, for debuggers.
    let placed = |p_type, size, p_align| ProgramHeader {
        p_type,
        p_flags: abi::PF_R | abi::PF_W,
        p_offset: offset,
        p_vaddr: address,
        p_paddr: address,
        p_filesz: size,
        p_memsz: size,
        p_align,
    };
    let mut segments = layout.segments.clone();
    segments.remove(
        spare_note(&segments)
            .ok_or_else(|| damaged("note whose place a new segment could take"))?,
    );
    // Those that are mapped must be in the order of their addresses.
    let last = segments.iter().rposition(|segment| segment.p_type == abi::PT_LOAD).unwrap_or(0);
    segments.insert(last + 1, placed(abi::PT_LOAD, records_size + names_size, 0x1000));
    for segment in segments.iter_mut().filter(|segment| segment.p_type == abi::PT_DYNAMIC) {
        *segment = placed(abi::PT_DYNAMIC, records_size, 8);
    }
    write_at(&mut file, layout.header.e_phoff, &little_endian(segments.iter().flat_map(fields)))?;

    // Tools such as readelf and gdb go by the sections.
    for (index, section) in sections.iter().enumerate() {
        let (within, size) = match section.sh_type {
            abi::SHT_DYNAMIC => (0, records_size),
            abi::SHT_STRTAB if section.sh_offset == old_names => (records_size, names_size),
            _ => continue,
        };
        let header = layout.header.e_shoff + index as u64 * u64::from(layout.header.e_shentsize);
        write_at(
            &mut file,
            header + SECTION_ADDRESS,
            &little_endian([address + within, offset + within, size]),
        )?;
    }
    Ok(())
}

/// The old names keep their places, since symbols and versions refer to them too.
fn new_records(
    layout: &Layout,
    names: &mut Vec<u8>,
    rpath: &str,
    libraries: &[&String],
) -> Vec<(i64, u64)> {
    let mut add = |tag: i64, name: &str| {
        let at = names.len() as u64;
        names.extend(name.bytes().chain([0]));
        (tag, at)
    };
    let mut records = layout.records.clone();
    records.retain(|(tag, _)| ![abi::DT_RPATH, abi::DT_RUNPATH].contains(tag));
    records.extend(libraries.iter().map(|name| add(abi::DT_NEEDED, name)));
    records.extend([add(abi::DT_RPATH, rpath), (abi::DT_NULL, 0)]);
    records
}

/// Best is a note that another header points to as well, as GNU ld makes for its properties.
fn spare_note(segments: &[ProgramHeader]) -> Option<usize> {
    let is_repeated = |note: &ProgramHeader| {
        segments
            .iter()
            .any(|other| other.p_type == abi::PT_GNU_PROPERTY && other.p_offset == note.p_offset)
    };
    let notes = segments.iter().enumerate().filter(|(_, segment)| segment.p_type == abi::PT_NOTE);
    notes.max_by_key(|(_, note)| is_repeated(note)).map(|(index, _)| index)
}

/// A segment's header as the file has it. Its type and its flags share the first eight bytes.
fn fields(segment: &ProgramHeader) -> [u64; 7] {
    let ProgramHeader { p_type, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align } =
        *segment;
    [
        u64::from(p_type) | u64::from(p_flags) << 32,
        p_offset,
        p_vaddr,
        p_paddr,
        p_filesz,
        p_memsz,
        p_align,
    ]
}

fn little_endian(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    numbers.into_iter().flat_map(u64::to_le_bytes).collect()
}

fn write_at(file: &mut File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}
