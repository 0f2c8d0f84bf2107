//! The `#include` directives that the preprocessor actually executed. With `-dI` it prints each
//! one, after expanding any macro in the header name.

use std::collections::HashSet;

use super::directives::{Include, split_identifier};
use super::preprocessed::{self, Marker};

/// The flag that makes gcc and clang keep `#include` directives in their preprocessed output.
pub const PRINT_INCLUDES: &str = "-dI";

/// An `#include` directive that the preprocessor executed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Executed<'a> {
    pub include: Include,
    /// The path of the file that contains the directive, ignoring any `#line`.
    pub within: &'a str,
}

/// Returns the directives in `-dI` output, in order and without duplicates. `source` is the path of
/// the main file.
pub fn includes<'a>(preprocessed: &'a [u8], source: &'a str) -> Vec<Executed<'a>> {
    let (mut open_files, mut seen, mut executed) = (Vec::new(), HashSet::new(), Vec::new());
    for line in preprocessed::lines(preprocessed).filter(|line| line.starts_with(b"#")) {
        match Marker::read(line) {
            Some(marker) if marker.enters_header() => open_files.extend(marker.path),
            Some(marker) if marker.returns_from_header() => _ = open_files.pop(),
            _ => {}
        }
        let within = open_files.last().copied().unwrap_or(source);
        let directive = include_in(line).map(|include| Executed { include, within });
        executed.extend(directive.filter(|directive| seen.insert(directive.clone())));
    }
    executed
}

/// Returns `-dI` output with each `#include` replaced by an empty line, so that it can be compiled.
pub fn without_includes(preprocessed: &[u8]) -> Vec<u8> {
    let blanked = |line| if include_in(line).is_some() { b"\n" } else { line };
    Vec::from_iter(preprocessed::lines(preprocessed).map(blanked)).concat()
}

/// Returns the header that a line of `-dI` output includes, if the line is such a directive.
pub fn include_in(line: &[u8]) -> Option<Include> {
    let directive = line.strip_prefix(b"#").filter(|rest| rest.starts_with(b"i"))?;
    let directive = String::from_utf8_lossy(directive);
    let (keyword, rest) = split_identifier(&directive);
    let (include, _) = Include::at_start(rest.trim_start(), keyword == "include_next")?;
    ["include", "include_next", "import"].contains(&keyword).then_some(include)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directive_is_within_the_file_that_was_entered_last() {
        let source =
            b"#include <a.h>\n# 1 \"/i/a.h\" 1\n# 9 \"a.y\"\n#include \"b.h\" /* clang */\n\
            # 2 \"k.c\" 2\n#ident \"x\"\n#include_next <c.h>\n#include <a.h>\n";
        let found = includes(source, "k.c");
        let found =
            Vec::from_iter(found.iter().map(|executed| (&*executed.include.name, executed.within)));
        assert_eq!(found, [("a.h", "k.c"), ("b.h", "/i/a.h"), ("c.h", "k.c")]);
        assert!(without_includes(source).ends_with(b"#ident \"x\"\n\n\n"));
    }
}
