//! Encodes a list of byte strings in one stream: first their count, then each string preceded by
//! its length. The numbers are little-endian `u64`s.

use std::io::{self, Read, Write};

/// The most byte strings that a list may have. Real lists are short: a result has a few outputs,
/// and a key has a few entries.
const MAX_PARTS: u64 = 1024;

/// Writes `parts` to `stream`, and flushes it.
pub fn write(stream: &mut dyn Write, parts: &[&[u8]]) -> io::Result<()> {
    stream.write_all(&(parts.len() as u64).to_le_bytes())?;
    for part in parts {
        stream.write_all(&(part.len() as u64).to_le_bytes())?;
        stream.write_all(part)?;
    }
    stream.flush()
}

/// Reads a list. It fails, before allocating, as soon as the lengths add up to more than `limit`
/// bytes.
pub fn read(stream: &mut dyn Read, limit: u64) -> io::Result<Vec<Vec<u8>>> {
    let (mut parts, mut remaining) = (Vec::new(), limit);
    for _ in 0..read_number(stream, MAX_PARTS)? {
        let length = read_number(stream, remaining)?;
        remaining -= length;
        let mut part = vec![0; length as usize];
        stream.read_exact(&mut part)?;
        parts.push(part);
    }
    Ok(parts)
}

fn read_number(stream: &mut dyn Read, max: u64) -> io::Result<u64> {
    let mut bytes = [0; 8];
    stream.read_exact(&mut bytes)?;
    match u64::from_le_bytes(bytes) {
        number if number <= max => Ok(number),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_unless_it_is_cut_short_or_too_large() {
        let (parts, mut stream): ([&[u8]; 3], _) = ([b"one", b"", b"three"], Vec::new());
        write(&mut stream, &parts).unwrap();
        assert_eq!(read(&mut &*stream, 8).unwrap(), parts);
        assert!(read(&mut &*stream, 7).is_err());
        assert!((0..stream.len()).all(|length| read(&mut &stream[..length], 8).is_err()));
    }
}
