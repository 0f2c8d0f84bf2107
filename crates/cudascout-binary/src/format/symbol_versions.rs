//! GNU symbol versions, such as `memcpy@GLIBC_2.14`, and glibc's rules for matching them.

use std::collections::HashMap;

use cudascout_base::Defect;
use elf::abi;
use elf::endian::LittleEndian;
use elf::file::Class;
use elf::gnu_symver::{VerDefIterator, VerNeedIterator, VersionIndexTable};
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;

use super::Ranges;
use super::elf::{Sections, damaged};

/// The index of a library's first version. A lower index means that the symbol is unversioned.
const FIRST_VERSION: u16 = 2;

/// A symbol version that a file requires of one of its libraries.
#[derive(Clone, Debug, PartialEq)]
pub struct VersionNeed {
    /// The library that must define the version, under the name that the file links it by.
    pub library: String,
    /// The version's name, such as `GLIBCXX_3.4.30`.
    pub version: String,
}

/// The symbol versions that a file needs and defines.
#[derive(Default)]
pub struct SymbolVersions {
    /// The versions that the file needs from its libraries, except weak requirements.
    pub needs: Vec<VersionNeed>,
    /// The name of each version that the file defines, by version index.
    defined: HashMap<u16, String>,
    /// The definitions of each symbol that has a version.
    definitions: HashMap<Box<[u8]>, Vec<Definition>>,
}

struct Definition {
    index: u16,
    /// Whether this is a non-default version (`name@V`, not `name@@V`), kept for older binaries.
    is_hidden: bool,
}

impl SymbolVersions {
    pub(super) fn read(file: &Ranges) -> Result<Self, Defect> {
        let (sections, mut versions) = (Sections::of(file)?, Self::default());
        let (symbols, names) = sections.with_string_table(abi::SHT_DYNSYM)?;
        let names = StringTable::new(&names);
        let name_at = |offset: u32| names.get(offset as usize).map(str::to_owned).map_err(damaged);
        let table = |kind| {
            let section = sections.of_type(kind);
            let count = section.map_or(0, |section| u64::from(section.sh_info));
            sections.bytes(section).map(|bytes| (count, bytes))
        };

        let (count, bytes) = table(abi::SHT_GNU_VERNEED)?;
        for (library, needs) in VerNeedIterator::new(LittleEndian, Class::ELF64, count, 0, &bytes) {
            for need in needs.filter(|need| need.vna_flags & abi::VER_FLG_WEAK == 0) {
                let (library, version) = (name_at(library.vn_file)?, name_at(need.vna_name)?);
                versions.needs.push(VersionNeed { library, version });
            }
        }

        let (count, bytes) = table(abi::SHT_GNU_VERDEF)?;
        for (version, mut version_names) in
            VerDefIterator::new(LittleEndian, Class::ELF64, count, 0, &bytes)
        {
            if let Some(name) = version_names.next() {
                versions.defined.insert(version.vd_ndx, name_at(name.vda_name)?);
            }
        }
        if versions.defined.is_empty() {
            return Ok(versions);
        }

        let (_, indices) = table(abi::SHT_GNU_VERSYM)?;
        let indices = VersionIndexTable::new(LittleEndian, Class::ELF64, &indices);
        for (symbol, index) in
            SymbolTable::new(LittleEndian, Class::ELF64, &symbols).iter().zip(indices)
        {
            if !symbol.is_undefined() && index.index() >= FIRST_VERSION {
                let name = names.get_raw(symbol.st_name as usize).map_err(damaged)?;
                let definition = Definition { index: index.index(), is_hidden: index.is_hidden() };
                versions.definitions.entry(name.into()).or_default().push(definition);
            }
        }
        Ok(versions)
    }

    /// Returns the names of the versions that the file defines.
    pub fn defined(&self) -> impl Iterator<Item = &str> {
        self.defined.values().map(String::as_str)
    }

    /// Returns whether glibc accepts this library for a file that needs `version` of it. If the
    /// library defines no versions at all, glibc only warns.
    pub fn satisfies(&self, version: &str) -> bool {
        self.defined.is_empty() || self.defined().any(|defined| defined == version)
    }

    /// Returns whether glibc would bind a reference to `symbol` with this version, or with none, to
    /// this file's definition. The caller must have checked that the file exports the symbol.
    pub fn binds(&self, symbol: &str, version: Option<&str>) -> bool {
        let Some(definitions) = self.definitions.get(symbol.as_bytes()) else { return true };
        definitions.iter().any(|Definition { index, is_hidden }| match version {
            Some(version) => self.defined.get(index).is_some_and(|defined| defined == version),
            // An unversioned reference gets the library's first version, or the default version.
            None => *index == FIRST_VERSION || !is_hidden,
        })
    }
}
