//! One result in the cache: a checksum, a list of inputs, nvcc's words, and the output.
//!
//! The list is lines of text that each start with a letter for what they hold. The checksum is
//! followed by the lengths of the list and of the words, and covers all that comes after it.

use std::path::PathBuf;

use cudascout_store::Digest;

use super::inputs::{Inputs, Read};

#[derive(Debug, Default, PartialEq)]
pub struct Artifact {
    pub inputs: Inputs,
    pub diagnostics: String,
    pub output: Vec<u8>,
}

impl Artifact {
    /// `None` if a path cannot be written as a line of text.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let line = |start: String, path: &PathBuf| {
            path.to_str()
                .filter(|path| !path.contains('\n'))
                .map(|path| format!("{start} {path}\n"))
        };
        let read = self
            .inputs
            .read
            .iter()
            .map(|file| line(format!("r {};{};", file.stamp, file.contents), &file.path));
        let absent = self.inputs.absent.iter().map(|path| line("a".to_owned(), path));
        let folders = self.inputs.folders.iter().map(|path| line("f".to_owned(), path));
        let list = read.chain(absent).chain(folders).collect::<Option<String>>()?;

        let head = format!("{} {}\n{list}{}", list.len(), self.diagnostics.len(), self.diagnostics);
        let body = [head.as_bytes(), &self.output].concat();
        Some([Digest::default().bytes(&body).hex().as_bytes(), &body].concat())
    }

    /// `None` if the bytes are damaged.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.split_at_checked(32)?;
        if checksum != Digest::default().bytes(body).hex().as_bytes() {
            return None;
        }
        let (lengths, rest) = body.split_at(body.iter().position(|byte| *byte == b'\n')? + 1);
        let (list, diagnostics) = str::from_utf8(lengths).ok()?.trim_end().split_once(' ')?;
        let (list, rest) = rest.split_at_checked(list.parse().ok()?)?;
        let (diagnostics, output) = rest.split_at_checked(diagnostics.parse().ok()?)?;

        let mut inputs = Inputs::default();
        for line in str::from_utf8(list).ok()?.split_terminator('\n') {
            match line.split_at_checked(2)? {
                ("a ", path) => inputs.absent.push(path.into()),
                ("f ", path) => inputs.folders.push(path.into()),
                (_, fields) => {
                    let (stamp, rest) = fields.split_once(';')?;
                    let (contents, path) = rest.split_once("; ")?;
                    inputs.read.push(Read {
                        path: path.into(),
                        stamp: stamp.to_owned(),
                        contents: contents.to_owned(),
                    });
                }
            }
        }
        Some(Self {
            inputs,
            diagnostics: str::from_utf8(diagnostics).ok()?.to_owned(),
            output: output.to_vec(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back_and_any_damage_is_seen() {
        let read =
            vec![Read { path: "/a; b/é.h".into(), stamp: "1 2 3".into(), contents: "ff".into() }];
        let inputs = Inputs { read, absent: vec!["/x y".into()], folders: vec!["/p".into()] };
        let entry =
            Artifact { inputs, diagnostics: "warning\n".into(), output: vec![0, 255, b'\n'] };
        let bytes = entry.encode().unwrap();
        assert_eq!(Artifact::decode(&bytes), Some(entry));
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1;
            assert_eq!(
                (Artifact::decode(&flipped), Artifact::decode(&bytes[..index])),
                (None, None)
            );
        }
    }
}
