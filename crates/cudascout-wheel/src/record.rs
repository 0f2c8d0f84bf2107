//! A wheel's `RECORD`: a CSV file with the path, the checksum and the size of each of its files.

use std::io::{self, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

/// Copies `from` to `to`. Returns the checksum of the bytes as `RECORD` writes it, and their count.
pub fn copy_with_checksum(mut from: impl Read, mut to: impl Write) -> io::Result<(String, u64)> {
    let (mut hasher, mut size) = (Sha256::new(), 0);
    let mut buffer = [0; 64 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
    }
    Ok((format!("sha256={}", URL_SAFE_NO_PAD.encode(hasher.finalize())), size))
}

/// Returns the path and the checksum of each row. `RECORD`'s own row has an empty checksum.
pub fn parse(record: &[u8]) -> csv::Result<Vec<(String, String)>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(record);
    let fields = |row: csv::StringRecord| {
        let [path, checksum] = [0, 1].map(|index| row.get(index).unwrap_or_default());
        // Some tools leave base64's padding on.
        (path.to_owned(), checksum.trim_end_matches('=').to_owned())
    };
    reader.into_records().map(|row| row.map(fields)).collect()
}

/// Returns the text of a `RECORD` with these rows.
pub fn format(rows: impl IntoIterator<Item = [String; 3]>) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    writer.into_inner().map_err(|error| error.into_error())
}
