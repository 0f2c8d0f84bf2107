//! Finds the cubins and the PTX that a program holds as plain data, as `include_bytes!` puts them.

use std::ops::Range;
use std::path::Path;

use cudascout_base::Version;
use cudascout_catalog::arch::Sm;

use super::{GpuCode, Image, Unit};
use crate::format::{Binary, Ranges};

/// The start of a 64-bit, little-endian ELF file.
const ELF_START: &[u8] = b"\x7fELF\x02\x01\x01";
/// The ELF machine type of a cubin.
const EM_CUDA: u64 = 190;
/// From this version of the cubin ABI on, the architecture is in the second byte of the flags.
const NEW_ABI: u64 = 8;
/// In the older ABI, this flag marks architecture-specific code, such as `sm_90a`.
const OLD_ABI_ARCH_SPECIFIC: u64 = 0x800;

/// Returns the images in the data sections of the binary at `path`, except those that lie within
/// the `known` units.
pub fn images(path: &Path, known: &[Unit]) -> Vec<Image> {
    let (Ok(file), Ok(binary)) = (Ranges::open(path), Binary::open(path)) else {
        return Vec::new();
    };
    let is_known = |offset: u64| {
        known.iter().flat_map(|unit| &unit.images).any(|image| image.bytes.contains(&offset))
    };
    let mut images = Vec::new();
    for section in [".rodata", ".rdata", ".data"].iter().filter_map(|name| binary.section(name)) {
        file.for_each(section.clone(), ELF_START, |start| {
            images.extend(cubin_at(&file, start..section.end));
        });
        let mut starts = Vec::new();
        file.for_each(section.clone(), b".version ", |start| starts.push(start));
        let ends = starts.iter().skip(1).chain([&section.end]);
        images
            .extend(starts.iter().zip(ends).filter_map(|(start, end)| ptx_at(&file, *start..*end)));
    }
    images.retain(|image| !is_known(image.bytes.start));
    images
}

/// Reads the cubin at the start of `range`. Returns `None` if the ELF file there is not a cubin, or
/// does not end within the range.
fn cubin_at(file: &Ranges, range: Range<u64>) -> Option<Image> {
    let field = |offset, width| file.number(range.start + offset, width).ok();
    if field(18, 2)? != EM_CUDA {
        return None;
    }
    // A cubin ends with either its program header table or its section header table.
    let segments_end = field(32, 8)?.checked_add(field(54, 2)? * field(56, 2)?)?;
    let sections_end = field(40, 8)?.checked_add(field(58, 2)? * field(60, 2)?)?;
    let end = range.start.checked_add(segments_end.max(sections_end))?;
    if end > range.end {
        return None;
    }
    let (bytes, flags) = (range.start..end, field(48, 4)?);
    let arch = if field(8, 1)? < NEW_ABI {
        let suffix = (flags & OLD_ABI_ARCH_SPECIFIC != 0).then_some('a');
        Sm { number: flags as u8 as u32, suffix }
    } else {
        // The suffix is recorded only in the ELF note that holds ptxas's arguments.
        let number = (flags >> 8) as u8 as u32;
        let suffix = ['a', 'f'].into_iter().find(|suffix| {
            let argument = format!("-arch sm_{number}{suffix}");
            matches!(file.find(bytes.clone(), argument.as_bytes()), Ok(Some(_)))
        });
        Sm { number, suffix }
    };
    Some(Image { code: GpuCode { ptx: None, arch }, bytes, compression: None })
}

/// Reads the PTX text at the start of `range`. It must begin with lines such as `.version 8.5` and
/// `.target sm_80`, and define a kernel.
fn ptx_at(file: &Ranges, range: Range<u64>) -> Option<Image> {
    let head = file.bytes(range.start, (range.end - range.start).min(64)).ok()?;
    let head = String::from_utf8_lossy(&head);
    let mut tokens = head.split([' ', '\t', '\r', '\n', ',']).filter(|token| !token.is_empty());
    let version = Version::parse_exact(tokens.nth(1)?)?;
    if tokens.next()? != ".target" {
        return None;
    }
    let target = tokens.next()?.strip_prefix("sm_")?;
    let suffix = target.chars().last().filter(|last| ['a', 'f'].contains(last));
    let number = target.trim_end_matches(['a', 'f']).parse().ok()?;
    let end = file.find(range.clone(), b"\0").ok()?.unwrap_or(range.end);
    file.find(range.start..end, b".entry ").ok()??;
    let code = GpuCode { ptx: Some(version), arch: Sm { number, suffix } };
    Some(Image { code, bytes: range.start..end, compression: None })
}
