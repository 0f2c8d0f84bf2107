//! What can be told from the text of a source or a header.

use std::borrow::Cow;
use std::path::Path;

use super::mask::holds;

/// Each makes a result depend on something that no list of headers shows.
const VOLATILE: [&str; 9] = [
    "__DATE__",
    "__TIME__",
    "__TIMESTAMP__",
    ".incbin",
    ".include ",
    ".include\t",
    r".include\",
    ".include\"",
    "#embed",
];

/// CCCL wraps the operator in a macro of the same name in capitals.
const PROBES: [&str; 2] = ["has_include", "HAS_INCLUDE"];

/// A name that a header asks for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    pub name: String,
    pub is_quoted: bool,
    /// `__has_include` and `#include_next`, for which every folder may matter.
    pub is_probe: bool,
}

/// Checking first is several times faster than replacing, and nearly all source is UTF-8.
pub fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Every header that the text names, whether or not its branch is switched on. An include whose
/// name a macro spells is `None`.
pub fn mentions(text: &str) -> Vec<Option<Mention>> {
    let read = |rest: &str, is_probe| {
        let rest = rest.trim_start_matches([' ', '\t', '(']);
        let (name, _) = rest.strip_prefix(['"', '<'])?.split_once(['"', '>', '\n'])?;
        Some(Mention { name: name.to_owned(), is_quoted: rest.starts_with('"'), is_probe })
    };
    let includes = text.split('#').skip(1).filter_map(|directive| {
        let rest = directive.trim_start_matches([' ', '\t']).strip_prefix("include")?;
        Some(rest.strip_prefix("_next").map_or_else(|| read(rest, false), |rest| read(rest, true)))
    });
    let words = PROBES.into_iter().filter(|word| text.contains(word));
    let probes = words.flat_map(|word| text.split(word).skip(1));
    includes
        .chain(probes.filter_map(|rest| read(rest.trim_start_matches("_next"), true)).map(Some))
        .collect()
}

/// Whether the text has a `#line` that gives it this name.
pub fn renames_itself(text: &str, name: &Path) -> bool {
    let quoted = format!("\"{}\"", name.display());
    let is_it = |rest: &str| {
        rest.trim_start().trim_start_matches("line").trim_start().starts_with('1')
            && rest.contains(&quoted)
    };
    text.lines().filter_map(|line| line.trim_start().strip_prefix('#')).any(is_it)
}

pub fn is_volatile(text: &[u8]) -> bool {
    VOLATILE.iter().any(|word| holds(text, word))
}

/// Whether it has a `__has_include` whose header is not known, since a macro spells or passes it.
pub fn probes_by_macro(text: &str) -> bool {
    let is_unknown = |rest: &str| {
        let argument = rest.trim_start_matches("_next").trim_start().strip_prefix('(');
        argument.is_some_and(|argument| !argument.trim_start().starts_with(['"', '<']))
    };
    // The uses of a macro with such a name are read like those of the operator.
    let is_wrapper = |line: &str| {
        let name = line.split_once("define").and_then(|(_, rest)| rest.split('(').next());
        name.is_some_and(|name| {
            PROBES.iter().any(|word| name.trim_end().trim_end_matches("_NEXT").ends_with(word))
                && !name.trim().contains(' ')
        })
    };
    let has_unknown =
        |line: &str| PROBES.iter().any(|word| line.split(word).skip(1).any(is_unknown));
    PROBES.iter().any(|word| holds(text.as_bytes(), word))
        && text
            .replace("\\\r\n", " ")
            .replace("\\\n", " ")
            .lines()
            .any(|line| has_unknown(line) && !is_wrapper(line))
}

/// Whether it may compute with its own path in a way that preprocessed text does not show. As the
/// default argument of a `current(…)`, the path is only noted for a message.
pub fn asks_for_its_path(text: &str) -> bool {
    let is_noted = |before: &str| {
        before
            .rsplit([';', '{', '}'])
            .next()
            .is_some_and(|statement| statement.contains("current("))
    };
    holds(text.as_bytes(), ".file_name()")
        || memchr::memmem::find_iter(text.as_bytes(), "__builtin_FILE(")
            .any(|at| !is_noted(&text[..at]))
}
