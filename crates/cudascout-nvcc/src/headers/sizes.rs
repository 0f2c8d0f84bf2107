//! Measures how much of a preprocessed source came from each of its direct `#include` lines.

use std::collections::BTreeMap;

use super::preprocessed::{self, Marker};

/// Returns each header that the source includes directly, with the fraction of the preprocessed
/// code that came from it and its nested headers.
pub fn fractions_by_header(preprocessed: &[u8]) -> Vec<(String, f64)> {
    let (mut open_files, mut bytes_of, mut total) = (Vec::new(), BTreeMap::new(), 0);
    for line in preprocessed::lines(preprocessed) {
        match Marker::read(line) {
            Some(marker) if marker.enters_header() => open_files.extend(marker.path),
            Some(marker) if marker.returns_from_header() => _ = open_files.pop(),
            Some(_) => {}
            None => {
                let bytes = line.trim_ascii().len();
                total += bytes;
                // clang marks the pseudo-file `<built-in>` like a header, so it is skipped.
                if let Some(header) = open_files.iter().find(|path| !path.starts_with('<')) {
                    *bytes_of.entry(*header).or_default() += bytes;
                }
            }
        }
    }
    let share =
        |(path, bytes): (&str, usize)| (path.to_owned(), bytes as f64 / total.max(1) as f64);
    bytes_of.into_iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_answers_for_those_that_it_includes() {
        let source =
            b"# 1 \"a.h\" 1\na;\n# 1 \"b.h\" 1\nbbb;\n# 2 \"a.h\" 2\n# 2 \"k.c\" 2\n  k;\n";
        assert_eq!(fractions_by_header(source), [("a.h".to_owned(), 0.75)]);
    }
}
