//! The dynamic table, which names a file's libraries and search paths, and the strings it points to.

use std::fs::File;
use std::io;

use cudascout_base::Defect;
use cudascout_binary::Layout;
use elf::abi;

use super::room::TABLE_TAGS;
use super::{encode, read_range, write_at};

/// An editable copy of the dynamic table and its strings.
pub struct DynamicTable {
    /// Each tag, with its value.
    records: Vec<(i64, u64)>,
    /// Old strings keep their offsets, since symbols and versions refer to them too.
    pub strings: Vec<u8>,
    /// Where the original strings are in the file.
    pub strings_offset: u64,
}

impl DynamicTable {
    pub fn read(file: &File, layout: &Layout) -> Result<Self, Defect> {
        let Some((offset, size)) = layout.string_table_offset().zip(layout.value(abi::DT_STRSZ))
        else {
            return Err(Defect::Damaged("its dynamic table has no strings".to_owned()));
        };
        let strings = read_range(file, offset..offset.saturating_add(size))?;
        Ok(Self { records: layout.records.clone(), strings, strings_offset: offset })
    }

    /// Removes the rpath and the runpath, and erases their folders here and in the file, so that
    /// no path of the build machine is left.
    pub fn remove_search_paths(&mut self, file: &File) -> io::Result<()> {
        let is_search_path =
            |record: &mut (i64, u64)| [abi::DT_RPATH, abi::DT_RUNPATH].contains(&record.0);
        for (_, start) in self.records.extract_if(.., is_search_path) {
            let Some(rest) = self.strings.get_mut(start as usize..) else { continue };
            let list = rest.split_mut(|byte| *byte == 0).next().unwrap_or_default();
            // A linker may store a symbol's name as the tail of a longer string. No such name
            // has a slash, so all up to the last slash belongs to the list alone.
            let length = list.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
            list[..length].fill(0);
            write_at(file, self.strings_offset + start, &list[..length])?;
        }
        Ok(())
    }

    /// Adds the libraries to load, and the rpath unless it is empty.
    pub fn add(&mut self, rpath: &str, libraries: &[&String]) {
        let needed = libraries.iter().map(|name| (abi::DT_NEEDED, name.as_str()));
        for (tag, text) in needed.chain([(abi::DT_RPATH, rpath)]).filter(|it| !it.1.is_empty()) {
            self.records.push((tag, self.strings.len() as u64));
            self.strings.extend(text.bytes().chain([0]));
        }
    }

    /// Makes the records that point to a table at the address `old` point to `new`.
    pub fn repoint(&mut self, old: u64, new: u64) {
        for (tag, value) in &mut self.records {
            if TABLE_TAGS.contains(tag) && *value == old {
                *value = new;
            }
        }
    }

    /// Returns the records as the file holds them, once the strings are at `strings_address`.
    pub fn encode(&self, strings_address: u64) -> Vec<u8> {
        let records = self.records.iter().chain([&(abi::DT_NULL, 0)]);
        encode::words(records.flat_map(|&(tag, value)| match tag {
            abi::DT_STRTAB => [tag as u64, strings_address],
            abi::DT_STRSZ => [tag as u64, self.strings.len() as u64],
            _ => [tag as u64, value],
        }))
    }
}
