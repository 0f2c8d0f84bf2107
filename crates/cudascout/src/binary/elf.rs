use std::ffi::CStr;

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian, ReadRef, StringTable};

use super::{Data, Defect, Import, Links, arch_from, require_whole, text};
use crate::Arch;

/// Every platform that CUDA runs on is 64-bit and little-endian.
type Header = FileHeader64<LittleEndian>;
const ENDIAN: LittleEndian = LittleEndian;

const LONGEST_NAME: u64 = 4096;
/// Spack and Nix list a folder for each dependency.
const LONGEST_PATH_LIST: u64 = 64 * 1024;

pub fn arch(machine: u16) -> Result<Arch, Defect> {
    arch_from(machine, elf::EM_X86_64.0, elf::EM_AARCH64.0)
}

pub fn check(data: Data<'_>) -> Result<Arch, Defect> {
    const CLASS_AND_ORDER: [u8; 2] = [2, 1];
    let start =
        data.read_bytes_at(0, size_of::<Header>() as u64).map_err(|()| Defect::Truncated)?;
    if start[4..6] != CLASS_AND_ORDER {
        return Err(Defect::Foreign(None));
    }
    let header = Header::parse(data)?;
    let arch = arch(header.e_machine(ENDIAN).0)?;
    let segments = header.program_headers(ENDIAN, data).map_err(|_| Defect::Truncated)?;
    require_whole(data, segments.iter().map(|segment| segment.file_range(ENDIAN)))?;
    Ok(arch)
}

/// Reads the dynamic segment, as the loader does, so a file without sections has links too.
pub fn links(data: Data<'_>) -> Result<Links, Defect> {
    let segments = Header::parse(data)?.program_headers(ENDIAN, data)?;
    let dynamic = segments.iter().find_map(|segment| segment.dynamic(ENDIAN, data).transpose());
    let records = dynamic.transpose()?.unwrap_or_default().iter();
    let records = records.take_while(|record| record.tag(ENDIAN) != elf::DT_NULL);
    let tagged = |tag| records.clone().filter(move |record| record.tag(ENDIAN) == tag);

    let strings = tagged(elf::DT_STRTAB).next().and_then(|table| {
        segments.iter().filter(|segment| segment.p_type(ENDIAN) == elf::PT_LOAD).find_map(
            |segment| {
                let (start, size) = segment.file_range(ENDIAN);
                let within = table.val(ENDIAN).checked_sub(segment.p_vaddr(ENDIAN))?;
                (within < size).then_some(start + within..start + size)
            },
        )
    });
    let read = |offset: u64, longest: u64| {
        let strings = strings.as_ref()?;
        let start = strings.start.checked_add(offset)?;
        let bytes = data.read_bytes_at(start, strings.end.checked_sub(start)?.min(longest)).ok()?;
        Some(text(CStr::from_bytes_until_nul(bytes).ok()?.to_bytes()))
    };
    let texts = |tag, longest| {
        let texts: Option<Vec<_>> =
            tagged(tag).map(|record| read(record.val(ENDIAN), longest)).collect();
        texts
            .ok_or_else(|| Defect::Damaged("a name in the dynamic segment is out of bounds".into()))
    };
    Ok(Links {
        soname: texts(elf::DT_SONAME, LONGEST_NAME)?.pop(),
        needed: texts(elf::DT_NEEDED, LONGEST_NAME)?,
        rpath: texts(elf::DT_RPATH, LONGEST_PATH_LIST)?.pop(),
        runpath: texts(elf::DT_RUNPATH, LONGEST_PATH_LIST)?.pop(),
    })
}

/// The dynamic symbols, with their names read in one piece rather than one by one.
struct Symbols<'a> {
    sections: SectionTable<'a, Header, Data<'a>>,
    symbols: &'a [elf::Sym64<LittleEndian>],
    names: StringTable<'a>,
}

fn symbols(data: Data<'_>) -> Result<Symbols<'_>, Defect> {
    let sections = Header::parse(data)?.sections(ENDIAN, data)?;
    let table = sections.symbols(ENDIAN, data, elf::SHT_DYNSYM)?;
    let names = match table.is_empty() {
        true => &[],
        false => sections.section(table.string_section())?.data(ENDIAN, data)?,
    };
    let names = StringTable::new(names);
    Ok(Symbols { sections, symbols: table.symbols(), names })
}

pub fn imports(data: Data<'_>) -> Result<Vec<Import>, Defect> {
    let Symbols { sections, symbols, names } = symbols(data)?;
    let versions = sections.versions(ENDIAN, data)?.unwrap_or_default();
    let undefined = symbols.iter().enumerate().skip(1);
    undefined
        .filter(|(_, symbol)| symbol.is_undefined(ENDIAN) && !symbol.is_weak())
        .map(|(index, symbol)| {
            let version = versions.version_index(ENDIAN, object::SymbolIndex(index));
            let library = versions.version(version.index())?.and_then(|version| version.file());
            Ok(Import { name: text(symbol.name(ENDIAN, names)?), library: library.map(text) })
        })
        .collect()
}

pub fn exports(data: Data<'_>) -> Result<Vec<&[u8]>, Defect> {
    let Symbols { symbols, names, .. } = symbols(data)?;
    let defined =
        symbols.iter().filter(|symbol| !symbol.is_undefined(ENDIAN) && !symbol.is_local());
    defined.map(|symbol| Ok(symbol.name(ENDIAN, names)?)).collect()
}

pub fn section(data: Data<'_>, name: &str) -> Option<(u64, u64)> {
    let sections = Header::parse(data).ok()?.sections(ENDIAN, data).ok()?;
    sections.section_by_name(ENDIAN, name.as_bytes())?.1.file_range(ENDIAN)
}
