//! Scans one file for preprocessor directives, including those in inactive `#if` branches.
//!
//! Anything that could be a directive is treated as one, even inside a comment or a string. A false
//! match only makes the cache check more files, while a missed directive could let a stale result
//! through.

use std::borrow::Cow;

use super::markers::is_marker;
use super::preprocessed::quoted_length;
use crate::byte_search::{contains, is_identifier_byte};

/// The preprocessor directives, such as `#include` and `#if`, that a scan of one source file or
/// header found.
#[derive(Debug, Default)]
pub struct Directives {
    /// The headers that the file includes by a literal name.
    pub includes: Vec<Include>,
    /// The first identifier of each `#include` that has no literal header name. It is a macro,
    /// unless the line is only prose in a comment.
    pub computed_includes: Vec<String>,
    pub macros: Vec<Macro>,
    /// The expression of each `#if` and `#elif`.
    pub conditions: Vec<String>,
    pub has_pragma_once: bool,
    /// Whether the file has `#embed` or `#pragma GCC dependency`. Those read files that the
    /// preprocessor's line markers do not show.
    pub reads_other_files: bool,
    /// Whether the file mentions `__DATE__`, `__TIME__` or `__TIMESTAMP__`.
    pub mentions_date_or_time: bool,
    /// Whether the file mentions the assembler's `.incbin` or `.include`.
    pub mentions_assembler_include: bool,
}

/// A header's name, as in `<a.h>` or `"a.h"`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Include {
    pub name: String,
    pub is_quoted: bool,
    /// Whether the name comes from `__has_include` or `#include_next`. Then a file of this name in
    /// any include folder may matter, not only the first that is found.
    pub is_probe: bool,
}

#[derive(Debug)]
pub struct Macro {
    pub name: String,
    /// The parameter names of a function-like macro, or `None` for an object-like macro.
    pub parameters: Option<Vec<String>>,
    pub body: String,
}

impl Directives {
    pub fn read(source: &[u8]) -> Self {
        let mut directives = Self::default();
        directives.add_all(&spliced(source));
        // Trigraphs apply up to C++14, so a file that has them is scanned both with and without.
        if ["??=", "??/"].iter().any(|trigraph| contains(source, trigraph)) {
            let replaced = String::from_utf8_lossy(source).replace("??=", "#").replace("??/", "\\");
            directives.add_all(&spliced(replaced.as_bytes()));
        }
        directives
    }

    /// Returns the macros that the `-D` flags among `args` define.
    pub fn of_arguments<'a>(mut args: impl Iterator<Item = &'a str>) -> Self {
        let mut source = String::new();
        while let Some(arg) = args.next() {
            let definition = if arg == "-D" { args.next() } else { arg.strip_prefix("-D") };
            source.extend(
                definition
                    .map(|definition| format!("#define {}\n", definition.replacen('=', " ", 1))),
            );
        }
        Self::read(source.as_bytes())
    }

    fn add_all(&mut self, source: &[u8]) {
        let has_any = |needles: &[&str]| needles.iter().any(|needle| contains(source, needle));
        self.mentions_date_or_time |= has_any(&["__DATE__", "__TIME__", "__TIMESTAMP__"]);
        self.mentions_assembler_include |=
            has_any(&[".incbin", ".include ", ".include\t", ".include\\", ".include\""]);
        self.has_pragma_once |= has_any(&["_Pragma(\"once\")"]);
        for at in memchr::memchr2_iter(b'#', b'%', source) {
            let rest = &source[at..];
            let Some(rest) = rest.strip_prefix(b"#").or_else(|| rest.strip_prefix(b"%:")) else {
                continue;
            };
            if can_start_directive(&source[..at]) && !is_marker(&source[at..]) {
                self.add(&String::from_utf8_lossy(&without_comments(rest)));
            }
        }
    }

    fn add(&mut self, directive: &str) {
        let (keyword, rest) = split_identifier(directive.trim_start());
        let rest = rest.trim();
        match keyword {
            "include" | "include_next" | "import" => {
                self.has_pragma_once |= keyword == "import";
                match Include::at_start(rest, keyword == "include_next") {
                    Some((include, _)) => self.includes.push(include),
                    None => self.computed_includes.push(split_identifier(rest).0.to_owned()),
                }
            }
            "if" | "elif" => self.conditions.push(rest.to_owned()),
            "define" => self.macros.push(Macro::read(rest)),
            "embed" => self.reads_other_files = true,
            "pragma" => {
                self.has_pragma_once |= rest.starts_with("once");
                self.reads_other_files |= rest.split_whitespace().nth(1) == Some("dependency");
            }
            _ => {}
        }
    }
}

impl Include {
    /// Parses the `<a.h>` or `"a.h"` at the start of `text`, and returns it with the remaining
    /// text.
    pub fn at_start(text: &str, is_probe: bool) -> Option<(Self, &str)> {
        let is_quoted = text.starts_with('"');
        let closing = if is_quoted { '"' } else { '>' };
        let (name, rest) = text.strip_prefix(['"', '<'])?.split_once(closing)?;
        Some((Self { name: name.to_owned(), is_quoted, is_probe }, rest))
    }
}

impl Macro {
    fn read(definition: &str) -> Self {
        let (name, rest) = split_identifier(definition);
        let (parameters, body) = match rest.strip_prefix('(').and_then(|rest| rest.split_once(')'))
        {
            Some((list, body)) => {
                let name = |parameter: &str| match parameter.trim() {
                    "..." => "__VA_ARGS__".to_owned(),
                    named => split_identifier(named).0.to_owned(),
                };
                (Some(list.split(',').map(name).collect()), body)
            }
            None => (None, rest),
        };
        Self { name: name.to_owned(), parameters, body: body.trim().to_owned() }
    }
}

/// Splits `text` after the identifier or number that it starts with.
pub fn split_identifier(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !is_identifier_byte(byte)).unwrap_or(text.len()))
}

/// Joins each line that ends with a backslash to the next. gcc allows whitespace after the
/// backslash.
fn spliced(source: &[u8]) -> Cow<'_, [u8]> {
    let (mut joined, mut copied_to) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'\\', source) {
        let blanks = source[at + 1..].iter().take_while(|byte| is_blank(**byte)).count();
        let ending = match source[at + 1 + blanks..] {
            [b'\r', b'\n', ..] => 2,
            [b'\n' | b'\r', ..] => 1,
            _ => continue,
        };
        joined.extend_from_slice(&source[copied_to..at]);
        copied_to = at + 1 + blanks + ending;
    }
    if copied_to == 0 {
        Cow::Borrowed(source)
    } else {
        Cow::Owned([&joined, &source[copied_to..]].concat())
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\x0b' | b'\x0c' | 0)
}

/// Returns whether a `#` that follows `before` can start a directive. Only whitespace, a comment or
/// a byte order mark may precede a directive on its line.
fn can_start_directive(before: &[u8]) -> bool {
    let blanks = before.iter().rev().take_while(|byte| is_blank(**byte)).count();
    let before = &before[..before.len() - blanks];
    matches!(before, [] | [.., b'\n' | b'\r'] | [.., b'*', b'/'] | [0xef, 0xbb, 0xbf])
}

/// Returns the first line of `rest`, with each comment replaced by a space. A `/* */` comment may
/// span lines.
fn without_comments(mut rest: &[u8]) -> Vec<u8> {
    let mut line = Vec::new();
    loop {
        // `//` and `/*` start no comment inside a string, or inside a header name such as
        // `<a//b.h>`.
        let up_to = |closing: u8| {
            let is_end = |byte: &u8| [closing, b'\n', b'\r'].contains(byte);
            rest[1..].iter().position(is_end).filter(|at| rest[at + 1] == closing).map(|at| at + 2)
        };
        let length = match rest {
            [] | [b'\n' | b'\r', ..] | [b'/', b'/', ..] => return line,
            [b'/', b'*', comment @ ..] => {
                rest = memchr::memmem::find(comment, b"*/").map_or(&[], |end| &comment[end + 2..]);
                line.push(b' ');
                continue;
            }
            [b'\'', b'"', b'\'', ..] => 3,
            [b'"', ..] => quoted_length(rest),
            [b'<', ..] if expects_header_name(&line) => up_to(b'>').unwrap_or(1),
            [byte, ..] if is_blank(*byte) => {
                line.push(b' ');
                rest = &rest[1..];
                continue;
            }
            _ => 1,
        };
        line.extend_from_slice(&rest[..length]);
        rest = &rest[length..];
    }
}

fn expects_header_name(before: &[u8]) -> bool {
    let before = before.trim_ascii_end();
    let before = before.strip_suffix(b"(").unwrap_or(before).trim_ascii_end();
    [&b"include"[..], b"include_next", b"import"].iter().any(|keyword| before.ends_with(keyword))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_include_is_found_however_it_is_spelled() {
        for source in [
            "#include <a//h>",
            "\u{feff} # include\t<a//h> // <b>",
            "/* x\n*/ #/* y\n*/include /**/ \"a//h\"",
            "int x;\r#inc\\ \r\nlude <a/\\\n/h>",
            "%:import<a//h>",
            "??=inc??/\nlude_next <a//h>",
        ] {
            let Directives { includes, computed_includes, .. } = Directives::read(source.as_ref());
            let names = Vec::from_iter(includes.iter().map(|include| &include.name));
            assert!(names == ["a//h"] && computed_includes.is_empty(), "{source}");
        }
        assert_eq!(Directives::read(b"#include NAME(a)").computed_includes, ["NAME"]);
        assert!(Directives::read(b"int a; // see #include <b>").includes.is_empty());
    }

    #[test]
    fn a_macro_has_its_parameters_and_its_body_less_comments() {
        let from_file = Directives::read(b"#define F(a, ...) \"/*\" a /* b */ c // d");
        let from_flag = Directives::of_arguments(["-c", "-D", "F(a,...)=\"/*\" a   c"].into_iter());
        for Macro { name, parameters, body } in from_file.macros.iter().chain(&from_flag.macros) {
            assert_eq!((&**name, &**body), ("F", "\"/*\" a   c"));
            assert_eq!(parameters.as_deref().unwrap(), ["a", "__VA_ARGS__"]);
        }
        assert_eq!((from_file.macros.len(), from_flag.macros.len()), (1, 1));
    }
}
