//! One file of the cache: parts that each start with their length. The last is their checksum.

use std::io::Read;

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
        let parts = || {
            [&seconds, &self.printed.stdout, &self.printed.stderr].into_iter().chain(&self.files)
        };
        let mut bytes = Vec::new();
        for part in parts().chain([&checksum(parts())]) {
            bytes.extend_from_slice(&(part.len() as u64).to_le_bytes());
            bytes.extend_from_slice(part);
        }
        bytes
    }

    /// `None` if the `size` bytes are damaged. Each part is read into its own place, since a copy of
    /// a large object would cost as much as the rest of a hit.
    pub fn decode(source: impl Read, size: u64) -> Option<Self> {
        let (mut rest, mut parts) = (source.take(size), Vec::new());
        while rest.limit() > 0 {
            let mut length = [0; 8];
            rest.read_exact(&mut length).ok()?;
            let length =
                Some(u64::from_le_bytes(length)).filter(|length| *length <= rest.limit())?;
            let mut part = vec![0; length.try_into().ok()?];
            rest.read_exact(&mut part).ok()?;
            parts.push(part);
        }
        let stated = parts.pop()?;
        let mut parts = (stated == checksum(parts.iter())).then(|| parts.into_iter())?;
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

fn checksum<'a>(parts: impl Iterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    parts.fold(Digest::default(), |digest, part| digest.bytes(part)).hex().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back_and_any_damage_is_seen() {
        let printed = Printed { stdout: Vec::new(), stderr: b"warning\n".to_vec() };
        let entry = Entry { seconds: 1.5, printed, files: vec![vec![0, 255], Vec::new()] };
        let bytes = entry.encode();
        let decode = |bytes: &[u8]| Entry::decode(bytes, bytes.len() as u64);
        assert_eq!(decode(&bytes), Some(entry));
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1;
            assert_eq!((decode(&flipped), decode(&bytes[..index])), (None, None));
        }
    }
}
