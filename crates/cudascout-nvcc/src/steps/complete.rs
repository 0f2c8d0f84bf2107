//! Detects truncated outputs. When the disk fills, ptxas, cicc and fatbinary may leave a short file
//! and still succeed. The executor notices a full disk only if it is still full when the tool has
//! ended.

use elf::ElfBytes;
use elf::abi::SHT_NOBITS;
use elf::endian::AnyEndian;

use crate::byte_search;

const FATBIN_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

/// Returns whether `bytes` look like a complete file of the type that `name` indicates. `name` is a
/// file name or a bare extension.
///
/// Preprocessed source, C++ and assembly only need to be non-empty, since gcc and cudafe++ fail
/// when they cannot write. The same goes for IR, which has no recognisable end.
pub fn is_complete(name: &str, bytes: &[u8]) -> bool {
    let last_line =
        || bytes.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    match name.rsplit('.').next().unwrap_or_default() {
        // With LTO, clang's object is bitcode.
        "o" if !bytes.starts_with(b"\x7fELF") => !bytes.is_empty(),
        "o" | "cubin" => is_whole_elf(bytes).is_some(),
        "fatbin" => stated_size_of_fatbin(bytes).is_some_and(|size| size <= bytes.len() as u64),
        "ptx" => byte_search::contains(bytes, "\n.target ") && bytes.ends_with(b"\n"),
        "c" if name.ends_with(".stub.c") => last_line() == b"#pragma GCC diagnostic pop",
        "c" if name.ends_with(".fatbin.c") => {
            let wrapper = memchr::memmem::rfind(bytes, b"__fatBinC_Wrapper_t");
            wrapper.is_some_and(|at| byte_search::contains(&bytes[at..], "};"))
                && last_line() == b"#endif"
        }
        _ => !bytes.is_empty(),
    }
}

/// Returns `Some` if an ELF file is not truncated. Its section and segment tables come last, and
/// each section must lie within the file.
fn is_whole_elf(bytes: &[u8]) -> Option<()> {
    let file = ElfBytes::<AnyEndian>::minimal_parse(bytes).ok()?;
    let ends_in_file = |section: elf::section::SectionHeader| {
        let size = if section.sh_type == SHT_NOBITS { 0 } else { section.sh_size };
        // A cubin has sections of NVIDIA's own types that take no space in the file, as for shared
        // memory.
        section.sh_type >= elf::abi::SHT_LOPROC || section.sh_offset + size <= bytes.len() as u64
    };
    file.section_headers()?.iter().all(ends_in_file).then_some(())
}

fn stated_size_of_fatbin(bytes: &[u8]) -> Option<u64> {
    let header = bytes.get(..16).filter(|header| header.starts_with(&FATBIN_MAGIC))?;
    let header_size = u16::from_le_bytes(header[6..8].try_into().ok()?);
    u64::from_le_bytes(header[8..].try_into().ok()?).checked_add(header_size.into())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_lacks_its_last_bytes_is_not_complete() {
        let elf = std::fs::read("/bin/sh").unwrap();
        let fatbin = [&FATBIN_MAGIC[..], &[1, 0, 16, 0], &4_u64.to_le_bytes(), b"code"].concat();
        for (name, whole) in [
            ("k.cubin", &elf[..]),
            ("k.fatbin", &fatbin),
            ("k.ptx", b"\n.target sm_80\n.entry k() {}\n"),
            ("k.cudafe1.stub.c", b"void f() {}\n#pragma GCC diagnostic pop\n"),
            ("k.fatbin.c", b"#endif\n__fatBinC_Wrapper_t w = { 1 };\n#endif\n"),
        ] {
            assert!(is_complete(name, whole), "{name}");
            assert!(
                !is_complete(name, &whole[..whole.len() - 2]) && !is_complete(name, b""),
                "{name}"
            );
        }
    }
}
