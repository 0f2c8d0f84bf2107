//! What is known of a result before compiling it.

use std::ffi::OsString;
use std::path::Path;

use cudascout_store::Digest;

/// All that goes into a [`Key`].
#[derive(Clone, Copy)]
pub struct KeyFacts<'a> {
    /// The source, or nothing for a device link.
    pub source: &'a Path,
    /// The objects that a device link takes.
    pub objects: &'a [String],
    /// What to make, such as `-ptx`, and for a cubin its GPU.
    pub mode: &'a [String],
    pub gpu: Option<&'a str>,
    /// The contents of the source, or of each object.
    pub contents: &'a [Vec<u8>],
    pub flags: &'a [OsString],
    pub architectures: &'a [String],
    /// The hashes of the compilers and of their variables, each with its name for people.
    pub tools: &'a [(&'static str, String)],
    /// The current folder, if a flag may name a file by a relative path.
    pub folder: Option<&'a Path>,
}

/// Everything but the headers that decides an output.
pub struct Key {
    /// The source and the kind of output, which stay the same from build to build.
    pub subject: String,
    /// Each part's hash, by what a user would call it.
    pub parts: Vec<(&'static str, String)>,
}

impl Key {
    pub fn of(facts: KeyFacts<'_>) -> Self {
        let KeyFacts { source, objects, mode, gpu, .. } = facts;
        let empty = Digest::default;
        let contents = facts.contents.iter().fold(empty(), |digest, bytes| digest.bytes(bytes));
        let mut parts = vec![
            ("the source", contents.hex()),
            ("the flags", facts.flags.iter().fold(empty(), Digest::text).hex()),
            ("the architectures", facts.architectures.iter().fold(empty(), Digest::text).hex()),
        ];
        parts.extend_from_slice(facts.tools);
        parts.push((
            "the current folder",
            empty().text(facts.folder.unwrap_or(Path::new(""))).hex(),
        ));
        Self { subject: format!("{source:?} {objects:?} {mode:?} {gpu:?}"), parts }
    }

    pub(super) fn hex(&self) -> String {
        self.parts
            .iter()
            .fold(Digest::default().text(&self.subject), |digest, (_, part)| digest.text(part))
            .hex()
    }
}

#[cfg(test)]
mod tests {
    use cudascout_base::distinct;

    use super::*;

    fn facts() -> KeyFacts<'static> {
        KeyFacts {
            source: Path::new("/k.cu"),
            objects: &[],
            mode: &[],
            gpu: None,
            contents: &[],
            flags: &[],
            architectures: &[],
            tools: &[],
            folder: None,
        }
    }

    fn hex(facts: KeyFacts<'_>) -> String {
        Key::of(facts).hex()
    }

    #[test]
    fn each_fact_gives_a_key_of_its_own() {
        let word = ["x".to_owned()];
        let keys = [
            hex(facts()),
            hex(KeyFacts { source: Path::new("/other/k.cu"), ..facts() }),
            hex(KeyFacts { objects: &word, ..facts() }),
            hex(KeyFacts { mode: &word, ..facts() }),
            hex(KeyFacts { gpu: Some("x"), ..facts() }),
            hex(KeyFacts { contents: &[b"x".to_vec()], ..facts() }),
            hex(KeyFacts { flags: &["x".into()], ..facts() }),
            hex(KeyFacts { architectures: &word, ..facts() }),
            hex(KeyFacts { tools: &[("nvcc", "x".to_owned())], ..facts() }),
            hex(KeyFacts { tools: &[("nvcc", "y".to_owned())], ..facts() }),
            hex(KeyFacts { folder: Some(Path::new("x")), ..facts() }),
        ];
        assert_eq!(distinct(&keys).len(), keys.len());
        assert_eq!(hex(facts()), keys[0]);
    }

    #[test]
    fn the_order_of_flags_and_where_they_are_split_both_count() {
        let lists: [&[&str]; 4] =
            [&["-DA", "-UA"], &["-UA", "-DA"], &["-DA-UA"], &["-DA", "-UA", ""]];
        let key = |list: &[&str]| {
            hex(KeyFacts { flags: &Vec::from_iter(list.iter().map(OsString::from)), ..facts() })
        };
        assert_eq!(distinct(lists.map(key)).len(), lists.len());
    }

    #[test]
    fn an_edit_keeps_the_subject_and_changes_only_its_own_part() {
        let [before, after] =
            [facts(), KeyFacts { contents: &[b"edited".to_vec()], ..facts() }].map(Key::of);
        let changed =
            before.parts.iter().zip(&after.parts).filter(|(before, after)| before != after);
        assert_eq!(changed.map(|((name, _), _)| *name).collect::<Vec<_>>(), ["the source"]);
        assert_eq!(before.subject, after.subject);
    }
}
