//! Names that differ between two runs of the same work are stored as tokens.

use memchr::memmem;

/// Pairs of a text and the token that stands for it.
#[derive(Clone, Default)]
pub struct Mask(Vec<Pair>);

#[derive(Clone)]
struct Pair {
    text: Vec<u8>,
    token: Vec<u8>,
    /// A path is not hidden within another, as `/src/` would be in `/usr/src/`.
    is_path: bool,
}

impl Mask {
    /// Hides `text` wherever it stands, under a name that no other pair has.
    pub fn with(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        self.add(name, text.as_ref(), false)
    }

    /// Hides a folder at the start of paths.
    pub fn with_folder(self, name: &str, folder: &str) -> Self {
        self.add(name, format!("{folder}/").as_bytes(), true)
    }

    fn add(mut self, name: &str, text: &[u8], is_path: bool) -> Self {
        let token = format!("\0\u{1}cudascout {name}\0").into_bytes();
        // The longest goes first, since one name may start with another.
        let place = self.0.partition_point(|pair| pair.text.len() >= text.len());
        self.0.insert(place, Pair { text: text.to_vec(), token, is_path });
        self
    }

    pub fn hide(&self, bytes: &[u8]) -> Vec<u8> {
        self.0.iter().fold(bytes.to_vec(), |bytes, pair| {
            replace(&bytes, &pair.text, &pair.token, pair.is_path)
        })
    }

    pub fn reveal(&self, bytes: &[u8]) -> Vec<u8> {
        self.0
            .iter()
            .fold(bytes.to_vec(), |bytes, pair| replace(&bytes, &pair.token, &pair.text, false))
    }
}

fn replace(bytes: &[u8], old: &[u8], new: &[u8], is_path: bool) -> Vec<u8> {
    let continues_path = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-/".contains(byte);
    let (mut replaced, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for at in memmem::find_iter(bytes, old) {
        if !(is_path && bytes[..at].last().is_some_and(continues_path)) {
            replaced.extend_from_slice(&bytes[done..at]);
            replaced.extend_from_slice(new);
            done = at + old.len();
        }
    }
    replaced.extend_from_slice(&bytes[done..]);
    replaced
}

/// Whether `bytes` hold `text`.
pub fn holds(bytes: &[u8], text: impl AsRef<[u8]>) -> bool {
    memmem::find(bytes, text.as_ref()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_comes_back_with_the_other_runs_names() {
        let mask = |folder, file: &str| {
            let mask = Mask::default().with_folder("root", folder).with("c", format!("{file}.c"));
            mask.with("cpp", format!("{file}x.cpp"))
        };
        let hidden = mask("/src", "a").hide(b"/src/k.cu /usr/src/h /src2/h a.c ax.cpp");
        assert_eq!(mask("/b", "z").reveal(&hidden), b"/b/k.cu /usr/src/h /src2/h z.c zx.cpp");
    }
}
