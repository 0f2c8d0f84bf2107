//! Reads PE files: Windows' programs and DLLs.
//!
//! Depending on a PE crate would add a quarter to the time that every build script spends compiling
//! cudascout. The tests check this reader against such a crate instead.

use std::ops::Range;

use cudascout_base::{Arch, Defect};

use super::{Import, Links, MAX_NAME_SIZE, Ranges};

/// The offset of the DOS header's field that points to the PE header.
const HEADER_POINTER: u64 = 0x3c;
const SIGNATURE: &[u8] = b"PE\0\0";
const COFF_SIZE: u64 = 20;
/// The offset of the data directories within the optional header of a 64-bit file.
const DIRECTORIES: u64 = 112;
const EXPORTS: u64 = 0;
const IMPORTS: u64 = 1;
const SECTION_SIZE: u64 = 40;
const IMPORT_SIZE: u64 = 20;
const BY_ORDINAL: u64 = 1 << 63;

/// Returns the architecture in the COFF header at `at`. An object file starts with that header.
pub fn arch(file: &Ranges, at: u64) -> Result<Arch, Defect> {
    match file.number(at, 2)? {
        0x8664 => Ok(Arch::X86_64),
        0xaa64 => Ok(Arch::Aarch64),
        _ => Err(Defect::Foreign(None)),
    }
}

/// The headers of a PE file, all of whose sections were found to lie within the file.
pub struct Headers<'a> {
    file: &'a Ranges,
    pub arch: Arch,
    optional_header: u64,
    sections: Vec<Section>,
}

struct Section {
    header: u64,
    address: u64,
    in_file: Range<u64>,
}

impl<'a> Headers<'a> {
    pub fn read(file: &'a Ranges) -> Result<Self, Defect> {
        let start = file.number(HEADER_POINTER, 4)?;
        if file.bytes(start, 4)? != SIGNATURE {
            return Err(Defect::Damaged("it has no PE header".to_owned()));
        }
        let coff = start + 4;
        let (arch, optional_header) = (arch(file, coff)?, coff + COFF_SIZE);
        let (count, table) =
            (file.number(coff + 2, 2)?, optional_header + file.number(coff + 16, 2)?);
        let mut sections = Vec::new();
        for header in (0..count).map(|index| table + index * SECTION_SIZE) {
            let field = |offset| file.number(header + offset, 4);
            // The size on disk includes padding, and the size in memory may include data that is
            // not stored, so the smaller size counts.
            let (address, at, size) = (field(12)?, field(20)?, field(8)?.min(field(16)?));
            if size > 0 {
                file.require(at, size)?;
                sections.push(Section { header, address, in_file: at..at + size });
            }
        }
        Ok(Self { file, arch, optional_header, sections })
    }

    pub fn is_program(&self) -> Result<bool, Defect> {
        const IS_DLL: u64 = 0x2000;
        // The flags are the last field of the COFF header.
        Ok(self.file.number(self.optional_header - 2, 2)? & IS_DLL == 0)
    }

    pub fn links(&self) -> Result<Links, Defect> {
        let needed = self.dlls()?.into_iter().map(|(name, _)| name).collect();
        Ok(Links { needed, ..Links::default() })
    }

    pub fn imports(&self) -> Result<Vec<Import>, Defect> {
        let mut imports = Vec::new();
        for (dll, lookups) in self.dlls()? {
            for at in (self.offset(lookups)?..).step_by(8) {
                match self.file.number(at, 8)? {
                    0 => break,
                    BY_ORDINAL.. => {}
                    // The name follows a two-byte hint into the DLL's export table.
                    hint => imports.push(Import {
                        name: self.name(hint + 2)?,
                        library: Some(dll.clone()),
                        version: None,
                    }),
                }
            }
        }
        Ok(imports)
    }

    pub fn exports(&self) -> Result<Vec<Box<[u8]>>, Defect> {
        let mut exports = Vec::new();
        if let Some(table) = self.directory(EXPORTS)? {
            let (count, names) =
                (self.file.number(table + 24, 4)?, self.file.number(table + 32, 4)?);
            for index in 0..count {
                let name = self.file.number(self.offset(names + index * 4)?, 4)?;
                exports.push(self.name(name)?.as_bytes().into());
            }
        }
        Ok(exports)
    }

    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        let is_named = |section: &&Section| {
            let padded = self.file.bytes(section.header, 8).unwrap_or_default();
            padded.split(|byte| *byte == 0).next() == Some(name.as_bytes())
        };
        self.sections.iter().find(is_named).map(|section| section.in_file.clone())
    }

    /// Returns each imported DLL's name, and the address of the table of symbols imported from it.
    fn dlls(&self) -> Result<Vec<(String, u64)>, Defect> {
        let mut dlls = Vec::new();
        let Some(table) = self.directory(IMPORTS)? else { return Ok(dlls) };
        for at in (table..).step_by(IMPORT_SIZE as usize) {
            let field = |offset| self.file.number(at + offset, 4);
            // Some linkers omit the import lookup table, and write only the import address table.
            match (field(12)?, field(0)?, field(16)?) {
                (0, ..) => break,
                (name, 0, lookups) | (name, lookups, _) => dlls.push((self.name(name)?, lookups)),
            }
        }
        Ok(dlls)
    }

    /// Returns the file offset of the data directory `index`, if the file has that directory.
    fn directory(&self, index: u64) -> Result<Option<u64>, Defect> {
        let directories = self.optional_header + DIRECTORIES;
        if index >= self.file.number(directories - 4, 4)? {
            return Ok(None);
        }
        let address = self.file.number(directories + index * 8, 4)?;
        (address != 0).then(|| self.offset(address)).transpose()
    }

    fn name(&self, address: u64) -> Result<String, Defect> {
        self.file.c_string(self.offset(address)?, MAX_NAME_SIZE)
    }

    /// Converts an address in the loaded image to a file offset.
    fn offset(&self, address: u64) -> Result<u64, Defect> {
        let within = |section: &Section| {
            let at = section.in_file.start + address.checked_sub(section.address)?;
            section.in_file.contains(&at).then_some(at)
        };
        let offset = self.sections.iter().find_map(within);
        offset.ok_or_else(|| Defect::Damaged("it names an address outside its sections".to_owned()))
    }
}
