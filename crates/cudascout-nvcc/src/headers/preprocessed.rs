//! Splits preprocessed source into lines and parses its line markers, without mistaking the
//! contents of a raw string for directives.

use memchr::memmem;

use crate::byte_search::{is_identifier_byte, rest_of_line};

/// A line marker: `# 12 "a.h" 1 3`, or `#line 12 "a.h"`.
pub struct Marker<'a> {
    pub number: u64,
    /// The file's path, with its escapes as written. cudafe++ omits it when the file has not
    /// changed.
    pub path: Option<&'a str>,
    /// The text after the path, such as ` 1 3`.
    pub flags: &'a str,
    /// The text up to the path's opening quote.
    before_path: &'a str,
}

impl<'a> Marker<'a> {
    pub fn read(line: &'a [u8]) -> Option<Self> {
        let after_hash = line.strip_prefix(b"# ").or_else(|| line.strip_prefix(b"#line "))?;
        let (line, rest) = (str::from_utf8(line).ok()?, str::from_utf8(after_hash).ok()?);
        let number = rest.split([' ', '\n']).next()?.parse().ok()?;
        let quoted = line.split_once('"').and_then(|(before, rest)| {
            rest.rsplit_once('"').map(|(path, flags)| (before, path, flags))
        });
        Some(match quoted {
            Some((before_path, path, flags)) => {
                Self { number, path: Some(path), flags, before_path }
            }
            None => Self { number, path: None, flags: "", before_path: line },
        })
    }

    /// Returns the marker's line with the path replaced.
    pub fn with_path(&self, path: &str) -> String {
        format!("{}\"{path}\"{}", self.before_path, self.flags)
    }

    pub fn enters_header(&self) -> bool {
        self.flags.starts_with(" 1")
    }

    pub fn returns_from_header(&self) -> bool {
        self.flags.starts_with(" 2")
    }
}

/// Returns each line with its `\n`. A multi-line raw string stays part of the line where it starts.
pub fn lines(source: &[u8]) -> impl Iterator<Item = &[u8]> {
    let finder = memmem::Finder::new("R\"");
    let (mut start, mut next_raw_string) = (0, finder.find(source));
    std::iter::from_fn(move || {
        let mut end = start + rest_of_line(source, start).len();
        if next_raw_string.is_some_and(|at| at < end) {
            end = end_of_tokens(source, start);
            next_raw_string = finder.find(&source[end..]).map(|at| end + at);
        }
        let line = &source[start..source.len().min(end + 1)];
        start += line.len();
        (!line.is_empty()).then_some(line)
    })
}

/// Returns the source with each line marker's path replaced. A marker is left unchanged if
/// `replace` returns `None`.
pub fn with_paths(source: &[u8], replace: impl Fn(&str) -> Option<String>) -> Vec<u8> {
    let mut rewritten = Vec::with_capacity(source.len());
    for line in lines(source) {
        let replaced = |marker: Marker<'_>| Some(marker.with_path(&replace(marker.path?)?));
        match Marker::read(line).and_then(replaced) {
            Some(marker) => rewritten.extend_from_slice(marker.as_bytes()),
            None => rewritten.extend_from_slice(line),
        }
    }
    rewritten
}

/// Returns the offset of the first `\n` from `at` on that is not inside a raw string.
fn end_of_tokens(source: &[u8], mut at: usize) -> usize {
    loop {
        let rest = &source[at..];
        at += match rest {
            [] | [b'\n', ..] => return at,
            [b'"' | b'\'', ..] => quoted_length(rest),
            // A number may have a `'` between its digits.
            [b'0'..=b'9', ..] => rest
                .iter()
                .take_while(|byte| is_identifier_byte(**byte) || b".'".contains(byte))
                .count(),
            [byte, ..] if is_identifier_byte(*byte) => {
                let length = rest.iter().take_while(|byte| is_identifier_byte(**byte)).count();
                let (identifier, after) = rest.split_at(length);
                let is_prefix = matches!(identifier, b"R" | b"LR" | b"uR" | b"UR" | b"u8R");
                length + is_prefix.then(|| raw_string_length(after)).flatten().unwrap_or(0)
            }
            _ => 1,
        };
    }
}

/// Returns the length of the string or character literal at the start of `code`, or 1 if it is not
/// closed on the same line.
pub fn quoted_length(code: &[u8]) -> usize {
    let mut at = 1;
    loop {
        match code.get(at) {
            Some(byte) if *byte == code[0] => return at + 1,
            Some(b'\\') => at += 2,
            None | Some(b'\n' | b'\r') => return 1,
            Some(_) => at += 1,
        }
    }
}

/// Returns the length of the raw string body, such as `"end(abc)end"`, at the start of `code`.
pub fn raw_string_length(code: &[u8]) -> Option<usize> {
    const LONGEST_DELIMITER: usize = 16;
    let inside = code.strip_prefix(b"\"")?;
    let open = inside.iter().take(LONGEST_DELIMITER + 1).position(|byte| *byte == b'(')?;
    let closing = [b")", &inside[..open], b"\""].concat();
    // A compiler rejects an unterminated raw string. Treating the rest of the file as the string
    // keeps the scan linear.
    Some(memmem::find(inside, &closing).map_or(code.len(), |at| 1 + at + closing.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_replaced_in_markers_and_not_in_raw_strings() {
        let source = |path: &str| {
            format!(
                "# 1 \"{path}\" 1 3\nf(1'0, '\"', u8R\"x(\n)\"\n# 2 \"/a\"\n)x\", R\"(\n# 3 \"/a\"\n)\");\n\
                 g(\"R\\\"(\", FOR\"(\");\n#line 4 \"{path}\"\n# 5\n"
            )
        };
        let replaced = with_paths(source("/a").as_bytes(), |_| Some("/b".to_owned()));
        assert_eq!(String::from_utf8(replaced).unwrap(), source("/b"));
    }
}
