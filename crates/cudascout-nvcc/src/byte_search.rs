//! Searches in compiler inputs and outputs, which need not be UTF-8.

use memchr::memmem;

pub fn contains(bytes: &[u8], needle: &str) -> bool {
    memmem::find(bytes, needle.as_bytes()).is_some()
}

/// Returns the bytes from offset `at` to the end of that line, without the newline.
pub fn rest_of_line(bytes: &[u8], at: usize) -> &[u8] {
    let rest = &bytes[at..];
    &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
}

/// Returns each line that contains `needle`, with the offset of the line's start. It takes linear
/// time, however often `needle` occurs on one line.
pub fn lines_with<'a>(bytes: &'a [u8], needle: &'a str) -> impl Iterator<Item = (usize, &'a [u8])> {
    let (finder, mut searched_to) = (memmem::Finder::new(needle), 0);
    std::iter::from_fn(move || {
        let found = searched_to + finder.find(&bytes[searched_to..])?;
        let start = memchr::memrchr(b'\n', &bytes[..found]).map_or(0, |newline| newline + 1);
        let line = rest_of_line(bytes, start);
        searched_to = start + line.len();
        Some((start, line))
    })
}

/// Returns whether a byte can be part of a C identifier or number.
pub fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
