//! The names that a step's result may hold, and that another run would spell differently.
//!
//! cicc and cudafe++ give what is private to a file names with a *module ID*, which holds a hash of
//! the source's path. `assert` puts the path itself into the PTX, as a list of numbers. Either can
//! be swapped for another of the same length, which moves nothing else.

use std::path::Path;

use cudascout_base::files;
use cudascout_store::Digest;

use super::script::Step;
use crate::cache::{Entry, Mask, Pins, Roots, holds};

/// Hides a step's temporary files, by their places in its line.
pub fn temporaries(step: &Step, mask: Mask) -> Mask {
    step.temporaries().enumerate().fold(mask, |mask, (place, path)| {
        let name = files::name_of(Path::new(path));
        mask.with(&format!("path {place}"), path).with(&format!("name {place}"), name)
    })
}

/// A step's program and flags, less the names of its files.
pub fn command_key(step: &Step) -> Digest {
    let program = crate::cache::program_stamp(&step.program);
    let files = ["--orig_src_file_name", "--orig_src_path_name", "-o", "-arch"]
        .map(|flag| step.value(flag));
    let flags = step.words[1..].iter().filter(|word| {
        *word != super::script::MAKES_MODULE_ID
            && !files.contains(&Some(word))
            && step.temporaries().all(|file| file != *word)
    });
    flags.fold(program, Digest::text)
}

/// The module's ID and the roots, as compiled code has them.
pub struct Names<'a> {
    pub roots: &'a Roots,
    /// It is not known with `-ptx`, nor where no step needs it.
    pub module_id: Option<&'a str>,
}

impl Names<'_> {
    /// The roots that PTX spells out.
    pub fn roots_in(&self, ptx: &[u8]) -> Pins {
        let mut pins = self.roots.named_in(ptx);
        pins.extend(
            self.roots
                .iter()
                .filter(|(_, folder)| holds(ptx, numbers(folder)))
                .map(|(root, _)| root),
        );
        pins
    }

    pub fn has_module_id(&self, bytes: &[u8]) -> bool {
        self.module_id.map_or_else(|| has_shape_of_id(bytes), |id| holds(bytes, id))
    }

    /// Adds the ID, and the roots at the start of a string in PTX.
    pub fn in_ptx(&self, mask: Mask) -> Mask {
        self.roots.iter().fold(self.with_module_id(mask), |mask, (root, folder)| {
            mask.with(&format!("string {root}"), format!("= {{{}, 47,", numbers(folder)))
        })
    }

    /// Adds the ID, and these roots, as a cubin has them.
    pub fn in_cubin(&self, roots: &Pins, mask: Mask) -> Mask {
        let held = self.roots.iter().filter(|(root, _)| roots.contains(root));
        held.fold(self.with_module_id(mask), |mask, (root, folder)| {
            mask.with_folder(&format!("root {root}"), folder)
        })
    }

    /// A key for the runs in which the ID and these roots are as long as they are here.
    pub fn with_lengths(&self, key: Digest, has_id: bool, roots: &Pins) -> Digest {
        let held = self.roots.iter().filter(|(root, _)| roots.contains(root));
        let lengths: Vec<_> = held.map(|(root, folder)| (root, folder.len())).collect();
        key.text(format!("{:?} {lengths:?}", self.module_id.filter(|_| has_id).map(str::len)))
    }

    fn with_module_id(&self, mask: Mask) -> Mask {
        self.module_id.iter().fold(mask, |mask, id| mask.with("module", id))
    }
}

/// Where a result of cicc serves, by the names that it holds.
#[derive(Clone, Copy)]
pub enum Reach {
    Anywhere,
    IdOfThisLength,
    PathsOfTheseLengths,
    Here,
}

impl Reach {
    pub const ALL: [Self; 4] =
        [Self::Anywhere, Self::IdOfThisLength, Self::PathsOfTheseLengths, Self::Here];

    /// `hidden` is the result less the names that can be swapped.
    pub fn of(result: &Entry, hidden: &Entry, names: &Names<'_>) -> Self {
        let has_name =
            |bytes: &[u8]| !names.roots_in(bytes).is_empty() || names.has_module_id(bytes);
        if hidden.contents().any(|bytes| has_name(bytes)) {
            Self::Here
        } else if !names.roots_in(&result.files[0]).is_empty() {
            Self::PathsOfTheseLengths
        } else if result.contents().any(|bytes| names.has_module_id(bytes)) {
            Self::IdOfThisLength
        } else {
            Self::Anywhere
        }
    }
}

/// An ID starts with the hash of the path and the length of the file's name: `_22c487c7_4_k_cu_…`.
fn has_shape_of_id(bytes: &[u8]) -> bool {
    let parts = bytes.split(|&byte| byte == b'_');
    parts.clone().zip(parts.skip(1)).any(|(hash, length)| {
        hash.len() == 8
            && hash.iter().all(u8::is_ascii_hexdigit)
            && !length.is_empty()
            && length.iter().all(u8::is_ascii_digit)
    })
}

/// Text as PTX writes it.
fn numbers(text: &str) -> String {
    text.bytes().map(|byte| byte.to_string()).collect::<Vec<_>>().join(", ")
}
