//! What glibc checks in a library's headers before it looks at any symbol.

use std::fmt;

use cudascout_base::Defect;
use elf::abi;
use elf::endian::LittleEndian;
use elf::file::Class;
use elf::note::{Note, NoteIterator};

use super::{Layout, Ranges, little_endian};

/// The smallest page size on any platform that CUDA runs on.
const PAGE: u64 = 4096;
const NOTE_OF_PROPERTIES: u64 = 5;
const X86_LEVELS_NEEDED: u64 = 0xc000_8002;

/// A reason for glibc to refuse a library. Its `Display` text follows the file's path in a
/// sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// The file is a program, an object file or a file of debug information.
    NotALibrary,
    /// The ELF header names another operating system.
    OtherSystem,
    /// A segment cannot be mapped, as after `strip` on a file that patchelf has changed.
    Misaligned,
    /// The library was linked with `-z nodlopen`. Only `dlopen` refuses it.
    NotForDlopen,
    /// The library asks for an executable stack. Only `dlopen` refuses it, from glibc 2.41 on.
    ExecutableStack,
    /// The library needs this x86-64 feature level, from 2 to 4. It is refused only on a processor
    /// of a lower level.
    ProcessorLevel(u32),
}

impl Refusal {
    pub(super) fn all_in(file: &Ranges) -> Result<Vec<Self>, Defect> {
        let layout = Layout::of(file)?;
        let Layout { header, segments, records } = &layout;
        let of_type = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
        let has_flag =
            |flag| layout.value(abi::DT_FLAGS_1).is_some_and(|all| all & flag as u64 != 0);
        let is_program = header.e_type != abi::ET_DYN || has_flag(abi::DF_1_PIE);
        // On x86-64, glibc assumes that a file without `PT_GNU_STACK` needs an executable stack.
        let stack_is_executable = match of_type(abi::PT_GNU_STACK).next() {
            Some(stack) => stack.p_flags & abi::PF_X != 0,
            None => header.e_machine == abi::EM_X86_64,
        };
        let is_misaligned =
            of_type(abi::PT_LOAD).any(|load| load.p_vaddr % PAGE != load.p_offset % PAGE);
        let checks = [
            (is_program || records.is_empty(), Self::NotALibrary),
            (![abi::ELFOSABI_SYSV, abi::ELFOSABI_GNU].contains(&header.osabi), Self::OtherSystem),
            (is_misaligned, Self::Misaligned),
            (has_flag(abi::DF_1_NOOPEN), Self::NotForDlopen),
            (stack_is_executable, Self::ExecutableStack),
        ];
        let mut refusals =
            Vec::from_iter(checks.into_iter().filter(|check| check.0).map(|check| check.1));
        if header.e_machine == abi::EM_X86_64 {
            for segment in of_type(abi::PT_GNU_PROPERTY) {
                let notes = file.bytes(segment.p_offset, segment.p_filesz)?;
                refusals.extend(processor_level(&notes).map(Self::ProcessorLevel));
            }
        }
        Ok(refusals)
    }
}

/// Returns the highest x86-64 feature level that the GNU property notes ask for, if it is above 1.
/// Each property consists of a type, a size and its data.
fn processor_level(notes: &[u8]) -> Option<u32> {
    let mut properties =
        NoteIterator::new(LittleEndian, Class::ELF64, 8, notes).find_map(|note| match note {
            Note::Unknown(note) if note.n_type == NOTE_OF_PROPERTIES => Some(note.desc),
            _ => None,
        })?;
    loop {
        let (kind, size) =
            (little_endian(properties.get(..4)?), little_endian(properties.get(4..8)?));
        if kind == X86_LEVELS_NEEDED {
            let level = little_endian(properties.get(8..12)?).checked_ilog2()? + 1;
            return (level > 1).then_some(level);
        }
        properties = properties.get(8 + size.next_multiple_of(8) as usize..)?;
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotALibrary => {
                f.write_str("is a program or an object file, not a shared library")
            }
            Self::OtherSystem => f.write_str("is marked as built for another operating system"),
            Self::Misaligned => f.write_str(
                "has a segment that is not page-aligned, as after `strip` on a file that \
                 patchelf has changed",
            ),
            Self::NotForDlopen => f.write_str(
                "was linked with `-z nodlopen`, so it cannot be opened while a \
                 program runs",
            ),
            Self::ExecutableStack => f.write_str(
                "asks for an executable stack, which glibc 2.41 and later refuse while a program \
                 runs",
            ),
            Self::ProcessorLevel(level) => {
                write!(f, "needs a processor of level x86-64-v{level}, which this one is not")
            }
        }
    }
}
