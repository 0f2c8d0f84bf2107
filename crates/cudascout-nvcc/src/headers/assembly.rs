//! Detects inline assembly that reads files, which the preprocessor never sees.

use super::preprocessed::quoted_length;
use crate::byte_search::{contains, is_identifier_byte};

/// Returns whether an `asm` statement in preprocessed source may contain `.incbin` or `.include`.
pub fn reads_files(source: &[u8]) -> bool {
    let mut scanned_to = 0;
    memchr::memmem::find_iter(source, "asm").any(|at| {
        let word_start =
            at - source[..at].iter().rev().take(3).take_while(|b| is_identifier_byte(**b)).count();
        let word_end =
            at + source[at..].iter().take(6).take_while(|b| is_identifier_byte(**b)).count();
        if at < scanned_to
            || !matches!(&source[word_start..word_end], b"asm" | b"__asm" | b"__asm__")
        {
            return false;
        }
        let (statement, length) = joined_statement(&source[at..]);
        scanned_to = at + length;
        // An escape such as `\x2e` could hide a directive.
        let has_numeric_escape =
            statement.windows(2).any(|pair| matches!(pair, [b'\\', b'x' | b'0'..=b'7']));
        has_numeric_escape
            || [".incbin", ".include"].iter().any(|directive| contains(&statement, directive))
    })
}

/// Returns the string literals of the statement at the start of `code`, concatenated and in lower
/// case, and the statement's length.
fn joined_statement(code: &[u8]) -> (Vec<u8>, usize) {
    let (mut joined, mut at) = (Vec::new(), 0);
    loop {
        let rest = &code[at..];
        at += match rest {
            [] | [b';', ..] => return (joined, at),
            [b'\n', b'#', ..] => 1 + crate::byte_search::rest_of_line(rest, 1).len(),
            [b'R', b'"', ..] => {
                let length = super::preprocessed::raw_string_length(&rest[1..]).unwrap_or(0);
                joined.extend(rest[..=length].to_ascii_lowercase());
                1 + length
            }
            [b'"', ..] => {
                let length = quoted_length(rest);
                joined.extend(rest[1..length.max(2) - 1].to_ascii_lowercase());
                length
            }
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directive_is_seen_across_lines_and_strings() {
        for source in [
            "__asm__(\"a: nop;\"\n# 9 \"a;b.h\"\n \".INC\" \"bin \\\"f\\\"\");",
            "asm(R\"(nop;\n.include \"f\")\");",
            "asm(\"\\x2eincbin \\\"f\\\"\");",
        ] {
            assert!(reads_files(source.as_bytes()), "{source}");
        }
        assert!(!reads_files(b"asm(\"nop\\n\"); f(\".include\"); plasma(\".incbin\");"));
    }
}
