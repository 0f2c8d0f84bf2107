//! Reads ELF files. Only 64-bit, little-endian files are supported, since every platform that CUDA
//! runs on uses those.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use cudascout_base::{Arch, Defect};
use elf::abi;
use elf::dynamic::DynamicTable;
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader};
use elf::gnu_symver::{SymbolVersionTable, VerNeedIterator, VersionIndexTable};
use elf::parse::{ParseAt, ParsingTable};
use elf::section::SectionHeader;
use elf::segment::ProgramHeader;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;

use super::{Import, Links, MAX_NAME_SIZE, Ranges};

const HEADER_SIZE: u64 = 64;
/// The limit on an `RPATH` or `RUNPATH`. Spack and Nix list a folder for each dependency.
const MAX_PATH_LIST_LENGTH: u64 = 64 * 1024;

pub(super) fn damaged(error: elf::ParseError) -> Defect {
    Defect::Damaged(error.to_string())
}

/// Returns the architecture of the ELF file at offset `at`, which is 0 unless the file is a member
/// of an archive.
pub fn arch(file: &Ranges, at: u64) -> Result<Arch, Defect> {
    match header(file, at)?.e_machine {
        abi::EM_X86_64 => Ok(Arch::X86_64),
        abi::EM_AARCH64 => Ok(Arch::Aarch64),
        _ => Err(Defect::Foreign(None)),
    }
}

/// Checks that no segment extends past the end of the file, and returns the architecture.
pub fn check(file: &Ranges) -> Result<Arch, Defect> {
    let arch = arch(file, 0)?;
    for segment in segments(file)?.iter().filter(|segment| segment.p_filesz > 0) {
        file.require(segment.p_offset, segment.p_filesz)?;
    }
    Ok(arch)
}

/// Returns whether the file is an executable, and not a shared library or an object file.
pub fn is_program(file: &Ranges) -> Result<bool, Defect> {
    let layout = Layout::of(file)?;
    let has_interpreter = layout.segments.iter().any(|segment| segment.p_type == abi::PT_INTERP);
    let is_marked_pie =
        layout.value(abi::DT_FLAGS_1).is_some_and(|flags| flags & abi::DF_1_PIE as u64 != 0);
    // Some libraries, such as libc, name a program interpreter too, but they have a soname.
    Ok(layout.header.e_type == abi::ET_EXEC
        || is_marked_pie
        || has_interpreter && layout.value(abi::DT_SONAME).is_none())
}

/// The tables of an ELF file that the kernel and the loader read.
pub struct Layout {
    /// The ELF header.
    pub header: FileHeader<LittleEndian>,
    /// The program headers: the ranges to map into memory, and where the loader's tables are.
    pub segments: Vec<ProgramHeader>,
    /// The tag and value of each entry of the dynamic segment, without the final `DT_NULL`.
    pub records: Vec<(i64, u64)>,
}

impl Layout {
    /// Reads a file's layout and its section headers.
    pub fn read(path: &Path) -> Result<(Self, Vec<SectionHeader>), Defect> {
        let file = Ranges::open(path)?;
        Ok((Self::of(&file)?, Sections::of(&file)?.all))
    }

    pub(super) fn of(file: &Ranges) -> Result<Self, Defect> {
        let (header, segments) = (header(file, 0)?, segments(file)?);
        let dynamic = segments.iter().find(|segment| segment.p_type == abi::PT_DYNAMIC);
        let bytes = dynamic.map(|dynamic| file.bytes(dynamic.p_offset, dynamic.p_filesz));
        let bytes = bytes.transpose()?.unwrap_or_default();
        let records = DynamicTable::new(LittleEndian, Class::ELF64, &bytes).into_iter();
        let records = records.map(|record| (record.d_tag, record.d_val()));
        let records = records.take_while(|(tag, _)| *tag != abi::DT_NULL).collect();
        Ok(Self { header, segments, records })
    }

    /// Returns the value of the first dynamic entry with this tag.
    pub fn value(&self, tag: i64) -> Option<u64> {
        self.records.iter().find(|record| record.0 == tag).map(|record| record.1)
    }

    /// Returns the file offset of the string table that the dynamic entries refer to.
    pub fn string_table_offset(&self) -> Option<u64> {
        let address = self.value(abi::DT_STRTAB)?;
        self.segments.iter().filter(|segment| segment.p_type == abi::PT_LOAD).find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr)?;
            (within < segment.p_filesz).then(|| segment.p_offset.checked_add(within))?
        })
    }
}

/// Reads a file's dependencies and search paths. They come from the dynamic segment, which is what
/// the loader reads, so this also works on a file without section headers.
pub fn links(file: &Ranges) -> Result<Links, Defect> {
    let (layout, mut links) = (Layout::of(file)?, Links::default());
    let strings = layout.string_table_offset();
    for (tag, value) in layout.records {
        let string = |longest| match strings {
            Some(strings) => file.c_string(strings.saturating_add(value), longest),
            None => Err(Defect::Damaged("its dynamic segment has no string table".to_owned())),
        };
        match tag {
            abi::DT_NEEDED => links.needed.push(string(MAX_NAME_SIZE)?),
            abi::DT_SONAME => links.soname = Some(string(MAX_NAME_SIZE)?),
            abi::DT_RPATH => links.rpath = Some(string(MAX_PATH_LIST_LENGTH)?),
            abi::DT_RUNPATH => links.runpath = Some(string(MAX_PATH_LIST_LENGTH)?),
            abi::DT_FLAGS_1 => links.skips_default_folders = value & abi::DF_1_NODEFLIB as u64 != 0,
            _ => {}
        }
    }
    Ok(links)
}

pub fn imports(file: &Ranges) -> Result<Vec<Import>, Defect> {
    let sections = Sections::of(file)?;
    let (symbols, names) = sections.with_string_table(abi::SHT_DYNSYM)?;
    let (indices, needs) =
        (sections.of_type(abi::SHT_GNU_VERSYM), sections.of_type(abi::SHT_GNU_VERNEED));
    let count = needs.map_or(0, |needs| needs.sh_info.into());
    let (indices, needs) = (sections.bytes(indices)?, sections.bytes(needs)?);

    let names = StringTable::new(&names);
    let versions = SymbolVersionTable::new(
        VersionIndexTable::new(LittleEndian, Class::ELF64, &indices),
        (count > 0)
            .then(|| (VerNeedIterator::new(LittleEndian, Class::ELF64, count, 0, &needs), names)),
        None,
    );
    let mut imports = Vec::new();
    for (index, symbol) in SymbolTable::new(LittleEndian, Class::ELF64, &symbols).iter().enumerate()
    {
        if index > 0 && symbol.is_undefined() && symbol.st_bind() != abi::STB_WEAK {
            let version = versions.get_requirement(index).map_err(damaged)?;
            imports.push(Import {
                name: String::from_utf8_lossy(
                    names.get_raw(symbol.st_name as usize).map_err(damaged)?,
                )
                .into_owned(),
                library: version.as_ref().map(|version| version.file.to_owned()),
                version: version.map(|version| version.name.to_owned()),
            });
        }
    }
    Ok(imports)
}

pub fn exports(file: &Ranges) -> Result<Vec<Box<[u8]>>, Defect> {
    let (symbols, names) = Sections::of(file)?.with_string_table(abi::SHT_DYNSYM)?;
    let (names, mut exports) = (StringTable::new(&names), Vec::new());
    for symbol in SymbolTable::new(LittleEndian, Class::ELF64, &symbols) {
        if !symbol.is_undefined() && symbol.st_bind() != abi::STB_LOCAL {
            exports.push(names.get_raw(symbol.st_name as usize).map_err(damaged)?.into());
        }
    }
    Ok(exports)
}

pub fn section(file: &Ranges, name: &str) -> Option<Range<u64>> {
    let sections = Sections::of(file).ok()?;
    let names = sections.bytes(sections.all.get(sections.names)).ok()?;
    let is_named = |section: &&SectionHeader| {
        StringTable::new(&names).get(section.sh_name as usize).is_ok_and(|found| found == name)
    };
    let section =
        sections.all.iter().find(is_named).filter(|found| found.sh_type != abi::SHT_NOBITS)?;
    Some(section.sh_offset..section.sh_offset.checked_add(section.sh_size)?)
}

fn header(file: &Ranges, at: u64) -> Result<FileHeader<LittleEndian>, Defect> {
    let bytes = file.bytes(at, HEADER_SIZE)?;
    if [bytes[abi::EI_CLASS], bytes[abi::EI_DATA]] != [abi::ELFCLASS64, abi::ELFDATA2LSB] {
        return Err(Defect::Foreign(None));
    }
    let (identity, rest) = bytes.split_at(abi::EI_NIDENT);
    FileHeader::parse_tail(elf::file::parse_ident(identity).map_err(damaged)?, rest)
        .map_err(damaged)
}

fn segments(file: &Ranges) -> Result<Vec<ProgramHeader>, Defect> {
    let header = header(file, 0)?;
    table(file, header.e_phoff, header.e_phnum.into())
}

fn table<T: ParseAt>(file: &Ranges, at: u64, count: u64) -> Result<Vec<T>, Defect> {
    let bytes = file.bytes(at, count.saturating_mul(T::size_for(Class::ELF64) as u64))?;
    Ok(ParsingTable::new(LittleEndian, Class::ELF64, &bytes).iter().collect())
}

pub(super) struct Sections<'a> {
    file: &'a Ranges,
    all: Vec<SectionHeader>,
    /// The index of the section that holds the section names.
    names: usize,
}

type Bytes<'a> = Cow<'a, [u8]>;

impl<'a> Sections<'a> {
    pub fn of(file: &'a Ranges) -> Result<Self, Defect> {
        let header = header(file, 0)?;
        // A count or an index that is too large for the ELF header is stored in the first section
        // header.
        let first =
            table::<SectionHeader>(file, header.e_shoff, (header.e_shoff > 0).into())?.pop();
        let count = match (header.e_shnum, first) {
            (0, Some(first)) => first.sh_size,
            (count, _) => count.into(),
        };
        let names = match (header.e_shstrndx, first) {
            (abi::SHN_XINDEX, Some(first)) => first.sh_link as usize,
            (index, _) => index.into(),
        };
        Ok(Self { file, all: table(file, header.e_shoff, count)?, names })
    }

    pub fn of_type(&self, kind: u32) -> Option<&SectionHeader> {
        self.all.iter().find(|section| section.sh_type == kind)
    }

    pub fn bytes(&self, section: Option<&SectionHeader>) -> Result<Bytes<'a>, Defect> {
        section.map_or(Ok(Bytes::default()), |section| {
            self.file.bytes(section.sh_offset, section.sh_size)
        })
    }

    /// Returns the contents of the first section of type `kind`, and those of its string table.
    pub fn with_string_table(&self, kind: u32) -> Result<(Bytes<'a>, Bytes<'a>), Defect> {
        let table = self.of_type(kind);
        let names = table.and_then(|table| self.all.get(table.sh_link as usize));
        Ok((self.bytes(table)?, self.bytes(names)?))
    }
}
