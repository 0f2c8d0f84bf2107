//! One file of the cache: a checksum, and then parts that each start with their length.

use cudascout_store::Digest;

/// What a program wrote to its two streams.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Printed {
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
}

/// The result of a step, or of a whole call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// How long it took to make.
    pub seconds: f64,
    pub printed: Printed,
    pub files: Vec<Vec<u8>>,
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        let seconds = self.seconds.to_le_bytes().to_vec();
        let parts = [&seconds, &self.printed.stdout, &self.printed.stderr];
        let mut body = Vec::new();
        for part in parts.into_iter().chain(&self.files) {
            body.extend_from_slice(&(part.len() as u64).to_le_bytes());
            body.extend_from_slice(part);
        }
        [Digest::default().bytes(&body).hex().as_bytes(), &body].concat()
    }

    /// `None` if the bytes are damaged.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (checksum, mut rest) = bytes.split_at_checked(32)?;
        if checksum != Digest::default().bytes(rest).hex().as_bytes() {
            return None;
        }
        let mut parts = std::iter::from_fn(|| {
            let (length, after) = rest.split_first_chunk()?;
            let part;
            (part, rest) = after.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
            Some(part.to_vec())
        });
        Some(Self {
            seconds: f64::from_le_bytes(parts.next()?.try_into().ok()?),
            printed: Printed { stdout: parts.next()?, stderr: parts.next()? },
            files: parts.collect(),
        })
    }

    /// All its text and files.
    pub fn contents(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.files.iter().chain([&self.printed.stdout, &self.printed.stderr])
    }

    /// The same, with each of its contents rewritten.
    pub fn map(&self, rewrite: impl Fn(&[u8]) -> Vec<u8>) -> Self {
        let Printed { stdout, stderr } = &self.printed;
        Self {
            seconds: self.seconds,
            printed: Printed { stdout: rewrite(stdout), stderr: rewrite(stderr) },
            files: self.files.iter().map(|file| rewrite(file)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back_and_any_damage_is_seen() {
        let printed = Printed { stdout: Vec::new(), stderr: b"warning\n".to_vec() };
        let entry = Entry { seconds: 1.5, printed, files: vec![vec![0, 255], Vec::new()] };
        let bytes = entry.encode();
        assert_eq!(Entry::decode(&bytes), Some(entry));
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1;
            assert_eq!((Entry::decode(&flipped), Entry::decode(&bytes[..index])), (None, None));
        }
    }
}
