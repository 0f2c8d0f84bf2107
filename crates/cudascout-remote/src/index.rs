//! The two kinds of file in a remote cache. Both are lists of byte strings in the [`frames`]
//! format, compressed with zstd.
//!
//! An *archive* contains all the blobs of one result, so that one request fetches them. It is
//! stored under its own digest.
//!
//! An *index* lists the entries of one cache key, so that no server has to list files. It is stored
//! under the key, and starts with a checksum. If two writers update it at once, one writer's entry
//! is lost, which only costs a compile later.

use std::io::{self, Read};

use cudascout_action::Digest;
use cudascout_action::remote::frames;
use cudascout_action::remote::protocol::{MAX_RESULT_SIZE, RemoteBlob};
use serde::{Deserialize, Serialize};

use crate::problem::Problem;

/// The format version, which prefixes every name in a remote cache. Change it whenever the format
/// of an archive, an index or an entry changes.
pub const FORMAT: &str = "cudascout-v1";
/// The size limit, compressed or not, for an index: the file that lists the results for one cache
/// key. An entry that lists PyTorch's headers takes about 1 MB.
pub const MAX_INDEX_SIZE: u64 = 128 << 20;
/// The most entries to keep for one key, as in the local cache. A key gets a new entry whenever a
/// header changes.
const MAX_ENTRIES: usize = 16;
/// The log2 of zstd's window size. With 8 MiB, an entry can refer back to the previous one, which
/// is mostly the same.
const WINDOW_LOG: u32 = 23;

/// The file in the remote cache that lists the results stored for one cache key, newest first.
pub struct Index {
    key: Digest,
    pub rows: Vec<Row>,
}

/// One cached result in an [`Index`]: its metadata (the entry), and the archive that has its
/// outputs.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The digest of the entry's facts (its recorded dependencies), which identifies the row.
    pub facts: Digest,
    pub archive: RemoteBlob,
    /// The encoded entry. The relay passes it on unparsed, and the compile decodes it.
    #[serde(skip)]
    pub entry: Vec<u8>,
}

impl Index {
    pub fn empty(key: Digest) -> Self {
        Self { key, rows: Vec::new() }
    }

    /// Parses an index, and verifies its checksum and that it belongs to `key`.
    pub fn decode(bytes: &[u8], key: Digest) -> Result<Self, Problem> {
        let (checksum, compressed) = bytes.split_at_checked(64).ok_or(Problem::Damaged)?;
        if checksum != Digest::of(compressed).to_string().as_bytes() {
            return Err(Problem::Damaged);
        }
        let mut parts = decompress(compressed, MAX_INDEX_SIZE)?.into_iter();
        let (stored_key, mut rows): (Digest, Vec<Row>) =
            serde_json::from_slice(&parts.next().unwrap_or_default())
                .map_err(|_| Problem::Damaged)?;
        if stored_key != key || rows.len() != parts.len() {
            return Err(Problem::Damaged);
        }
        rows.iter_mut().zip(parts).for_each(|(row, entry)| row.entry = entry);
        Ok(Self { key, rows })
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let table = serde_json::to_vec(&(self.key, &self.rows))?;
        let entries = self.rows.iter().map(|row| &*row.entry);
        let compressed = compress(&Vec::from_iter([&*table].into_iter().chain(entries)))?;
        Ok([Digest::of(&compressed).to_string().as_bytes(), &compressed].concat())
    }

    /// Inserts a row at the front, replacing any row with the same facts. The oldest rows are
    /// dropped if the index gets too long or too large.
    pub fn add(&mut self, row: Row) {
        self.rows.retain(|old| old.facts != row.facts);
        self.rows.insert(0, row);
        self.rows.truncate(MAX_ENTRIES);
        let size = |rows: &[Row]| rows.iter().map(|row| row.entry.len() as u64).sum::<u64>();
        while size(&self.rows) > MAX_INDEX_SIZE / 2 {
            self.rows.pop();
        }
    }
}

/// Returns the digest and size that identify `bytes` in a remote cache.
pub fn digest_of(bytes: &[u8]) -> RemoteBlob {
    RemoteBlob { digest: Digest::of(bytes), size: bytes.len() as u64 }
}

/// Encodes `parts` as frames, and compresses them. For the blobs of a result, this is its archive.
pub fn compress(parts: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.window_log(WINDOW_LOG)?;
    frames::write(&mut encoder, parts)?;
    encoder.finish()
}

/// Verifies that an archive has the `expected` digest and size, and returns the blobs in it.
pub fn open_archive(bytes: &[u8], expected: RemoteBlob) -> Result<Vec<Vec<u8>>, Problem> {
    if digest_of(bytes) != expected {
        return Err(Problem::Damaged);
    }
    decompress(bytes, MAX_RESULT_SIZE)
}

fn decompress(bytes: impl Read, limit: u64) -> Result<Vec<Vec<u8>>, Problem> {
    frames::read(&mut zstd::Decoder::new(bytes)?, limit).map_err(|_| Problem::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(facts: usize, entry: &str) -> Row {
        let facts = Digest::of(facts.to_string());
        Row { facts, archive: digest_of(entry.as_bytes()), entry: entry.into() }
    }

    #[test]
    fn an_index_reads_back_only_whole_and_under_its_own_key() {
        let key = Digest::of("key");
        let index = Index { key, rows: vec![row(1, "new"), row(2, "old")] };
        let bytes = index.encode().unwrap();
        assert_eq!(Index::decode(&bytes, key).unwrap().rows, index.rows);
        assert!(Index::decode(&bytes, Digest::of("other")).is_err());
        for position in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[position] ^= 1;
            assert!(
                Index::decode(&flipped, key).is_err()
                    && Index::decode(&bytes[..position], key).is_err()
            );
        }
    }

    #[test]
    fn a_row_replaces_that_with_the_same_facts_and_pushes_out_the_oldest() {
        let mut index = Index::empty(Digest::of("key"));
        (0..=MAX_ENTRIES).for_each(|facts| index.add(row(facts, "first")));
        index.add(row(5, "second"));
        assert_eq!(index.rows.len(), MAX_ENTRIES);
        assert_eq!(
            [&index.rows[0], &index.rows[MAX_ENTRIES - 1]],
            [&row(5, "second"), &row(1, "first")]
        );
    }

    #[test]
    fn an_archive_that_claims_too_much_is_refused_before_it_is_unpacked() {
        let claim = [1_u64, 1 << 40].map(u64::to_le_bytes).concat();
        let bomb = zstd::encode_all(&*claim, 1).unwrap();
        assert_eq!(open_archive(&bomb, digest_of(&bomb)), Err(Problem::Damaged));
    }
}
