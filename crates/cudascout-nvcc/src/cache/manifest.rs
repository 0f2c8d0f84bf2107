//! What a whole call, or a run of the preprocessor, depends on, as lines of text. Each starts with a
//! letter for what it holds, and ends with a path that moves with the [`Roots`].

use std::path::PathBuf;

use super::disk::{Inputs, Read};
use super::roots::{Pins, Roots};

#[derive(Debug, Default)]
pub struct Manifest {
    pub inputs: Inputs,
    /// What the call's Make rule lists.
    pub prerequisites: Vec<PathBuf>,
    pub pins: Pins,
}

impl Manifest {
    /// Its pins and its lines, or `None` if a path cannot be written as a line of text.
    pub fn encode(&self, roots: &Roots) -> Option<[Vec<u8>; 2]> {
        let Inputs { read, programs, absent, folders } = &self.inputs;
        let mut lines = String::new();
        let mut add = |start: &str, path: &PathBuf| {
            let path = path.to_str().filter(|path| !path.contains('\n'))?;
            lines += &format!("{start};{}\n", roots.hide(path));
            Some(())
        };
        for (letter, files) in [("r", read), ("x", programs)] {
            for Read { path, stamp, contents } in files {
                add(&format!("{letter},{stamp},{contents}"), path)?;
            }
        }
        for (letter, paths) in [("a", absent), ("f", folders), ("p", &self.prerequisites)] {
            paths.iter().try_for_each(|path| add(letter, path))?;
        }
        Some([roots.describe(&self.pins).into_bytes(), lines.into_bytes()])
    }

    /// The manifest for a call with these roots, or `None` if a pin keeps it from serving there.
    pub fn decode(pinned: &[u8], lines: &[u8], roots: &Roots) -> Option<Self> {
        let pinned = str::from_utf8(pinned).ok()?;
        let pins = pinned.lines().map(|line| line.split(' ').next()?.parse().ok());
        let mut manifest = Self { pins: pins.collect::<Option<_>>()?, ..Self::default() };
        if roots.describe(&manifest.pins) != pinned {
            return None;
        }
        for line in str::from_utf8(lines).ok()?.split_terminator('\n') {
            let (start, path) = line.split_once(';')?;
            let (path, mut fields) = (roots.reveal(path)?.into(), start.split(','));
            let Inputs { read, programs, absent, folders } = &mut manifest.inputs;
            match fields.next()? {
                "a" => absent.push(path),
                "f" => folders.push(path),
                "p" => manifest.prerequisites.push(path),
                letter => {
                    let (stamp, contents) = (fields.next()?.to_owned(), fields.next()?.to_owned());
                    if letter == "x" { programs } else { read }.push(Read {
                        path,
                        stamp,
                        contents,
                    });
                }
            }
        }
        Some(manifest)
    }
}
