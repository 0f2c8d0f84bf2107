use object::pe::{self, ImageDosHeader, ImageNtHeaders64};
use object::read::pe::{ImageNtHeaders, PeFile64};
use object::{LittleEndian, NameOrOrdinal, Object, ReadRef};

use super::{Data, Defect, Import, Links, arch_from, require_whole, text};
use crate::Arch;

pub fn arch(machine: u16) -> Result<Arch, Defect> {
    arch_from(machine, pe::IMAGE_FILE_MACHINE_AMD64.0, pe::IMAGE_FILE_MACHINE_ARM64.0)
}

pub fn check(data: Data<'_>) -> Result<Arch, Defect> {
    let mut offset = u64::from(ImageDosHeader::parse(data)?.nt_headers_offset());
    // The machine comes first: the rest of a 32-bit file does not parse as a 64-bit one.
    let start: &ImageNtHeaders64 = data.read_at(offset).map_err(|()| Defect::Truncated)?;
    let arch = arch(start.file_header.machine.get(LittleEndian).0)?;
    let (headers, _) = ImageNtHeaders64::parse(data, &mut offset)?;
    let ranges = headers.sections(data, offset)?.iter().map(|section| section.pe_file_range());
    require_whole(data, ranges.map(|(start, size)| (start.into(), size.into())))?;
    Ok(arch)
}

pub fn links(data: Data<'_>) -> Result<Links, Defect> {
    let mut needed = Vec::new();
    if let Some(table) = PeFile64::parse(data)?.import_table()? {
        for descriptor in table.descriptors()? {
            needed.push(text(table.name(descriptor?.name.get(LittleEndian))?));
        }
    }
    Ok(Links { needed, ..Links::default() })
}

pub fn imports(data: Data<'_>) -> Result<Vec<Import>, Defect> {
    let mut imports = Vec::new();
    for import in PeFile64::parse(data)?.imports()? {
        let import = import?;
        if let NameOrOrdinal::Name(name) = import.name() {
            imports.push(Import { name: text(name), library: Some(text(import.library())) });
        }
    }
    Ok(imports)
}

pub fn exports(data: Data<'_>) -> Result<Vec<&[u8]>, Defect> {
    let Some(table) = PeFile64::parse(data)?.export_table()? else { return Ok(Vec::new()) };
    table.name_iter().map(|(pointer, _)| Ok(table.name_from_pointer(pointer)?)).collect()
}

pub fn section(data: Data<'_>, name: &str) -> Option<(u64, u64)> {
    let mut sections = PeFile64::parse(data).ok()?.section_table().iter();
    let (start, size) =
        sections.find(|section| section.raw_name() == name.as_bytes())?.pe_file_range();
    Some((start.into(), size.into()))
}
