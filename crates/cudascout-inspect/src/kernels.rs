//! Whether a file has code for all of its kernels on a GPU.
//!
//! Each source file may be compiled for other architectures. A program linked from one object for
//! sm_80 and one for sm_90 has code for both GPUs, and neither can run all of it.

use std::cell::OnceCell;
use std::io::Read;
use std::path::Path;

use cudascout_binary::fatbin::{Compression, Contents, GpuCode, Image, Origin, Unit};
use elf::ElfBytes;
use elf::endian::LittleEndian;

/// The bit in a cubin's symbol that marks a kernel, as opposed to a device function.
const STO_CUDA_ENTRY: u8 = 0x10;
/// An image that claims to decompress to more than this is not read.
const LARGEST_IMAGE: u64 = 256 << 20;

/// How many of a file's kernels have code for a GPU.
#[derive(Debug, PartialEq)]
pub enum Coverage {
    /// Every kernel has code. That is also true of a file without kernels.
    All,
    /// Some kernels have code, and some do not.
    Some {
        /// The mangled name of a kernel that has none, if the names can be read.
        lacking: Option<String>,
    },
    /// No kernel has code.
    None,
}

/// The kernels of one file. Images are decompressed only when a kernel's name is needed.
pub struct Kernels<'a> {
    path: &'a Path,
    /// Each unit, with the names of its kernels. `None` means that they cannot be read.
    units: Vec<(&'a Unit, OnceCell<Option<Vec<String>>>)>,
}

impl<'a> Kernels<'a> {
    /// Takes the file at `path`, in which `contents` was found.
    pub fn of(path: &'a Path, contents: &'a Contents) -> Self {
        let units = contents.units.iter().filter(|unit| !unit.images.is_empty());
        Self { path, units: units.map(|unit| (unit, OnceCell::new())).collect() }
    }

    /// Returns how many kernels have an image that `runs` accepts.
    pub fn coverage(&self, runs: impl Fn(&Image) -> bool) -> Coverage {
        // The driver can link relocatable code anew from its PTX. One source file's kernels may
        // call another's functions, so each of those files must have code for the GPU.
        let mut relocatable = self.units.iter().filter(|it| it.0.origin == Origin::Relocatable);
        let can_relink = relocatable.all(|(unit, _)| unit.images.iter().any(&runs));
        let has_code = |index: &usize| {
            let unit = self.units[*index].0;
            let counts = |code: GpuCode| {
                unit.origin != Origin::Relocatable || can_relink && code.ptx.is_some()
            };
            unit.images.iter().any(|image| counts(image.code) && runs(image))
        };
        let origin = |index: &usize| self.units[*index].0.origin;
        let (with_code, without): (Vec<_>, Vec<_>) = (0..self.units.len()).partition(has_code);

        // A program may embed a build of one kernel for each GPU, and pick one as it runs.
        let has_other_build = |kernel: &String| {
            let mut others = with_code.iter().filter(|index| origin(index) != Origin::Registered);
            others.any(|index| self.names(*index).is_some_and(|names| names.contains(kernel)))
        };
        // A source file without kernels lacks nothing, whatever it was compiled for.
        let first_lacking = |index: &usize| match self.names(*index) {
            Some(names) => names.iter().find(|name| !has_other_build(name)).cloned().map(Some),
            None => Some(None),
        };
        let mut launched = without.iter().filter(|index| origin(index) != Origin::Relocatable);
        let Some(lacking) = launched.find_map(first_lacking) else { return Coverage::All };
        if with_code.iter().any(|index| self.names(*index).is_none_or(|names| !names.is_empty())) {
            Coverage::Some { lacking }
        } else {
            Coverage::None
        }
    }

    /// Whether the file defines any kernel: if it does, one lacks code when no image runs.
    pub fn has_kernels(&self) -> bool {
        self.coverage(|_| false) != Coverage::All
    }

    /// Returns the kernels of a unit. Its images all define the same ones, so the smallest is read.
    fn names(&self, index: usize) -> Option<&Vec<String>> {
        let (unit, names) = &self.units[index];
        let read = || {
            let image = unit.images.iter().min_by_key(|image| image.size())?;
            let bytes = decompress(image.read(self.path)?, image.compression)?;
            if image.code.ptx.is_some() {
                Some(kernels_in_ptx(&bytes))
            } else {
                kernels_in_cubin(&bytes)
            }
        };
        names.get_or_init(read).as_ref()
    }
}

fn decompress(bytes: Vec<u8>, compression: Option<(Compression, u64)>) -> Option<Vec<u8>> {
    match compression {
        None => Some(bytes),
        Some((_, size)) if size > LARGEST_IMAGE => None,
        Some((Compression::Lz4, size)) => lz4_flex::block::decompress(&bytes, size as usize).ok(),
        Some((Compression::Zstd, size)) => {
            let mut image = Vec::new();
            let decoder = ruzstd::decoding::StreamingDecoder::new(&bytes[..]).ok()?;
            decoder.take(size).read_to_end(&mut image).ok().map(|_| image)
        }
    }
}

fn kernels_in_ptx(ptx: &[u8]) -> Vec<String> {
    let ptx = String::from_utf8_lossy(ptx);
    let names = ptx.split(".entry ").skip(1).filter_map(|rest| rest.split(['(', '{', '\n']).next());
    names.map(|name| name.trim().to_owned()).collect()
}

fn kernels_in_cubin(cubin: &[u8]) -> Option<Vec<String>> {
    let cubin = ElfBytes::<LittleEndian>::minimal_parse(cubin).ok()?;
    let (symbols, names) = cubin.symbol_table().ok()??;
    let kernels =
        symbols.iter().filter(|it| it.st_other & STO_CUDA_ENTRY != 0 && !it.is_undefined());
    kernels.map(|kernel| Some(names.get(kernel.st_name as usize).ok()?.to_owned())).collect()
}
