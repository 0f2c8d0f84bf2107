//! Rewrites the paths in compiler messages. They are stored with fixed folder names such as
//! `/cudascout/project`, and shown with the real paths.

use std::borrow::Cow;

use cudascout_action::Printed;

use super::FixedNames;
use crate::byte_search::is_identifier_byte;

impl FixedNames {
    /// Returns the messages with real folders replaced by their fixed names. A path in a quoted
    /// line of source code is left unchanged.
    pub fn with_fixed_names(&self, printed: &Printed) -> Printed {
        let pairs =
            Vec::from_iter(self.folders.iter().map(|folder| (&*folder.real, &*folder.name)));
        map_lines(printed, |line| {
            if is_quoted_source(line) {
                Cow::Borrowed(line)
            } else {
                Cow::Owned(replace_folders(line, &pairs))
            }
        })
    }

    /// Returns the messages with fixed folder names replaced by the real paths.
    pub fn with_real_paths(&self, printed: &Printed) -> Printed {
        let pairs =
            Vec::from_iter(self.folders.iter().map(|folder| (&*folder.name, &*folder.real)));
        map_lines(printed, |line| Cow::Owned(replace_folders(line, &pairs)))
    }
}

fn map_lines(printed: &Printed, map: impl Fn(&[u8]) -> Cow<'_, [u8]>) -> Printed {
    let mapped = |stream: &[u8]| {
        Vec::from_iter(stream.split_inclusive(|byte| *byte == b'\n').map(&map)).concat()
    };
    Printed { stdout: mapped(&printed.stdout), stderr: mapped(&printed.stderr) }
}

/// Returns whether a message line quotes source code, which gcc and clang print as `12 | code`.
fn is_quoted_source(line: &[u8]) -> bool {
    let gutter = line.iter().take_while(|byte| **byte == b' ' || byte.is_ascii_digit()).count();
    line[gutter..].starts_with(b"| ")
}

/// For each `(from, to)` in `pairs`, replaces the folder `from` at the start of a path with `to`.
/// The longest match wins, and on a tie the first pair.
fn replace_folders(line: &[u8], pairs: &[(&str, &str)]) -> Vec<u8> {
    let (mut replaced, mut copied_to) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'/', line) {
        if at < copied_to || !can_precede_path(&line[..at]) {
            continue;
        }
        let starts_here = |(from, _): &&(&str, &str)| {
            line[at..].strip_prefix(from.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"))
        };
        let longest = pairs.iter().rev().filter(starts_here).max_by_key(|(from, _)| from.len());
        if let Some((from, to)) = longest {
            replaced.extend([&line[copied_to..at], to.as_bytes()].concat());
            copied_to = at + from.len();
        }
    }
    [&replaced, &line[copied_to..]].concat()
}

/// Returns whether a `/` after `before` starts a path, rather than continuing one. A path can
/// follow an ANSI colour code, although that ends with a letter.
fn can_precede_path(before: &[u8]) -> bool {
    match before {
        [rest @ .., b'm' | b'K'] => {
            let numbers =
                rest.iter().rev().take_while(|byte| b"0123456789;".contains(byte)).count();
            rest[..rest.len() - numbers].ends_with(b"\x1b[")
        }
        [.., last] => !is_identifier_byte(*last) && !b"/.-+".contains(last),
        [] => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_moves_with_its_files_but_not_with_its_quotes() {
        let message = |folder: &str| {
            Printed {
            stdout: Vec::new(),
            stderr: format!(
                "\x1b[01m\x1b[K{folder}/k.c:1: see \"{folder}/a.h\", /mnt/app/b.h\n    1 | f(\"/app/x\");\n"
            )
            .into(),
        }
        };
        let stored = FixedNames::of(&[("/app", "/fixed")]).with_fixed_names(&message("/app"));
        assert_eq!(stored, message("/fixed"));
        assert_eq!(
            FixedNames::of(&[("/other", "/fixed")]).with_real_paths(&stored),
            message("/other")
        );
    }
}
