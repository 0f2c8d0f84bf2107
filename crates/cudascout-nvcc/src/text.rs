//! Searching the bytes that compilers read and write, which need not be UTF-8.

use memchr::memmem;

pub fn contains(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}

/// The bytes from `at` to the end of their line.
pub fn rest_of_line(bytes: &[u8], at: usize) -> &[u8] {
    let rest = &bytes[at..];
    &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
}

/// Each line that has `text`, with the place where it starts. It takes time in proportion to the
/// bytes, however often the text stands on one line.
pub fn lines_with<'a>(bytes: &'a [u8], text: &'a str) -> impl Iterator<Item = (usize, &'a [u8])> {
    let (finder, mut done) = (memmem::Finder::new(text), 0);
    std::iter::from_fn(move || {
        let found = done + finder.find(&bytes[done..])?;
        let start = memchr::memrchr(b'\n', &bytes[..found]).map_or(0, |newline| newline + 1);
        let line = rest_of_line(bytes, start);
        done = start + line.len();
        Some((start, line))
    })
}

/// Whether a byte can be part of a C identifier or number.
pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
