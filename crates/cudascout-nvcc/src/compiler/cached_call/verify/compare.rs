//! Compares two runs of a compiler, ignoring what nvcc changes on each run: the names of its
//! temporary files, the process ID in a module ID, and the times that `ptxas -v` reports.

use cudascout_action::Printed;
use elf::ElfBytes;
use elf::abi::{SHT_STRTAB, SHT_SYMTAB};
use elf::endian::AnyEndian;
use elf::file::FileHeader;
use elf::segment::ProgramHeader;

use crate::byte_search::is_identifier_byte;
use crate::module_id;
use crate::plan::TEMPORARY_PREFIX;
use crate::rewrites::stable_names::is_architecture;

/// Message lines with these strings are not compared: the timing from `ptxas -v`, and a jobserver
/// warning that only plain nvcc prints.
const IGNORED_MESSAGES: [&str; 2] = ["Compile time =", "Ignoring '--jobserver'"];

/// Returns whether two runs printed the same messages. `is_ordered` is `false` with `--threads`,
/// where nvcc prints the messages of its steps in any order.
pub fn same_messages(one: &Printed, other: &Printed, is_ordered: bool) -> bool {
    let lines = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let mut lines = Vec::from_iter(
            text.lines()
                .filter(|line| !IGNORED_MESSAGES.iter().any(|ignored| line.contains(ignored)))
                .map(masked_message),
        );
        if !is_ordered {
            lines.sort();
        }
        lines
    };
    lines(&one.stdout) == lines(&other.stdout) && lines(&one.stderr) == lines(&other.stderr)
}

pub fn same_output(one: &[u8], other: &[u8]) -> bool {
    let as_text = |bytes| str::from_utf8(bytes).ok().map(masked);
    one == other
        || parts_of_object(one).is_some_and(|parts| Some(parts) == parts_of_object(other))
        || as_text(one).is_some_and(|text| Some(text) == as_text(other))
}

/// Returns a comparable form of each section and symbol of an ELF file, without offsets into the
/// file or its string tables.
fn parts_of_object(bytes: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let file = ElfBytes::<AnyEndian>::minimal_parse(bytes).ok()?;
    let (sections, section_names) = file.section_headers_with_strtab().ok()?;
    let header = FileHeader { e_phoff: 0, e_shoff: 0, ..file.ehdr };
    let segments = file
        .segments()
        .into_iter()
        .flatten()
        .map(|segment| ProgramHeader { p_offset: 0, ..segment });
    let mut parts = vec![(format!("{header:?} {:?}", Vec::from_iter(segments)), &[][..])];
    for mut section in sections? {
        let name = masked(section_names?.get(section.sh_name as usize).ok()?);
        let mut data = file.section_data(&section).ok()?.0;
        (section.sh_name, section.sh_offset) = (0, 0);
        if [SHT_STRTAB, SHT_SYMTAB].contains(&section.sh_type) {
            (section.sh_size, data) = (0, &[]);
        }
        parts.push((format!("{name} {section:?}"), data));
    }
    let (symbols, symbol_names) = file.symbol_table().ok()??;
    for mut symbol in symbols {
        let name = masked(symbol_names.get(std::mem::take(&mut symbol.st_name) as usize).ok()?);
        parts.push((format!("{name} {symbol:?}"), &[]));
    }
    Some(parts)
}

/// Removes what varies between runs from a message line. The assembler's messages also start with a
/// temporary file of gcc's, such as `/tmp/cc4Bx9Qa.s`.
fn masked_message(line: &str) -> String {
    let is_gcc_temporary =
        |path: &str| path.rsplit_once("/cc").is_some_and(|(_, name)| name.len() == 6);
    masked(
        line.split_once(".s:")
            .filter(|(path, _)| is_gcc_temporary(path))
            .map_or(line, |(_, rest)| rest),
    )
}

/// Removes what varies between runs of nvcc from `text`: the folder and numbers of each temporary
/// file, and the numbers in a symbol that contains a process ID.
fn masked(text: &str) -> String {
    let mut pieces = text.split(TEMPORARY_PREFIX);
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if plain.ends_with('/') {
            plain.truncate(
                plain
                    .trim_end_matches(|c: char| !c.is_whitespace() && c != '"' && c != '\x1b')
                    .len(),
            );
        }
        // `piece` is the rest of a name, as in `00001f2a_00000000-7_k.compute_80.ptx`, and the text
        // after it.
        let named = piece
            .splitn(3, '_')
            .last()
            .unwrap_or_default()
            .trim_start_matches(|c: char| c.is_ascii_digit());
        let named = named.strip_prefix('_').unwrap_or(named);
        let (name, rest) = named.split_at(named.find([':', ',', '"', '\n']).unwrap_or(named.len()));
        plain.extend(name.split('.').filter(|part| !is_architecture(part)).chain([rest]));
    }
    let tokens = plain.split_inclusive(|c: char| !u8::try_from(c).is_ok_and(is_identifier_byte));
    String::from_iter(tokens.map(|token| {
        if module_id::has_process_id(token.as_bytes()) {
            without_numbers(token)
        } else {
            token.to_owned()
        }
    }))
}

/// Returns a symbol name without its hashes and digits. All digits go, since a mangled name also
/// contains the module ID's length.
fn without_numbers(name: &str) -> String {
    let is_hash =
        |part: &&str| part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let parts = Vec::from_iter(name.split('_').filter(|part| !is_hash(part)));
    parts.join("_").replace(|c: char| c.is_ascii_digit(), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_nvcc_varies_are_set_aside() {
        let same = |one: &str, other: &str| same_output(one.as_bytes(), other.as_bytes());
        let ours = "ptxas tmpxft_00000000_00000000-6_k.ptx, line 7";
        assert!(same(ours, "ptxas /t/x/tmpxft_00001f2a_00000000-11_k.compute_80.ptx, line 7"));
        assert!(!same(ours, "ptxas tmpxft_00000000_00000000-6_k.ptx, line 8"));
        assert!(same(
            "mov _Z9_22c487c7_4_k_cu_3e025cf2_99, 1",
            "mov _Z10_22c487c7_4_k_cu_9c08db83_100, 1"
        ));
        assert!(!same("_22c487c7_4_k_cu_3e025cf2_993add", "_22c487c7_4_k_cu_3e025cf2_993bad"));
        assert!(!same("mov _22c487c7_4_k_cu_own, 1", "mov _22c487c8_4_k_cu_own, 1"));
    }
}
