//! Every name that `__has_include` can have asked for.
//!
//! The operator works only in the condition of an `#if`. So only the conditions matter, and the macros
//! that they can expand, under any of their definitions. Wherever the operator stands in those, it must
//! be in one of the forms below. Any other use means that the names cannot be known.
//!
//! - `defined(__has_include)`.
//! - `__has_include(<a.h>)` or `__has_include("a.h")`.
//! - `#define HAS __has_include` or `#define HAS(x) __has_include(x)`. Then `HAS` counts as the operator.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::directives::{Directives, Include, Macro, split_word};
use crate::text::is_word_byte;
use crate::uncached::Uncached;

/// Before version 10, gcc defined the first two as macros for the others.
const OPERATORS: [&str; 4] =
    ["__has_include", "__has_include_next", "__has_include__", "__has_include_next__"];
/// Compilers define these, though no file does.
const BUILT_IN_MACROS: [&str; 2] = ["linux", "unix"];
const MOST_SPELLINGS: usize = 64;

type Definitions<'a> = HashMap<&'a str, Vec<&'a Macro>>;

/// The names that the conditions of these files can probe.
pub fn probes(files: &[&Directives]) -> Result<BTreeSet<Include>, Uncached> {
    let mut definitions = Definitions::new();
    for definition in files.iter().flat_map(|file| &file.macros) {
        definitions.entry(&definition.name).or_default().push(definition);
    }
    let conditions = Vec::from_iter(files.iter().flat_map(|file| &file.conditions));
    let expandable = Expandable::of(&conditions, &definitions);
    if expandable.can_produce("__has_embed") {
        return Err(Uncached::EmbeddedFile);
    }

    let mut operators = HashSet::from(OPERATORS);
    while let Some(alias) = expandable.macros.iter().find(|own| {
        !operators.contains(&*own.name) && forwards_to(own).is_some_and(|to| operators.contains(to))
    }) {
        operators.insert(&alias.name);
    }
    if let Some(pasted) = operators.iter().find(|name| expandable.can_paste(name)) {
        log::debug!("macros in a condition may paste `{pasted}` together");
        return Err(Uncached::UnknownProbe);
    }

    let bodies = expandable.macros.iter().filter(|own| forwards_to(own).is_none());
    let texts = conditions.iter().map(|text| (text.as_str(), None));
    let mut probes = BTreeSet::new();
    for (text, within) in texts.chain(bodies.map(|own| (own.body.as_str(), Some(*own)))) {
        for (word, rest) in expandable_words(text).filter(|(word, _)| operators.contains(word)) {
            // Between `<` and `>`, macros are expanded unless the operator itself stands in the `#if`.
            let is_literal = within.is_none() && OPERATORS.contains(&word);
            let spelled = |include: Include| match include.is_quoted || is_literal {
                true => Some(vec![include]),
                false => spellings(&include, within, &definitions),
            };
            let Some(includes) = argument(rest).and_then(spelled) else {
                log::debug!("the name that `{word}` asks for is not known in `{text}`");
                return Err(Uncached::UnknownProbe);
            };
            probes.extend(includes);
        }
    }
    Ok(probes)
}

/// Each name that `<a.h>` can become when `a` or `h` is a macro. `None` if that takes more than putting a
/// plain body in the macro's place.
fn spellings(
    include: &Include,
    within: Option<&Macro>,
    definitions: &Definitions<'_>,
) -> Option<Vec<Include>> {
    let is_macro = |word: &str| definitions.contains_key(word) || BUILT_IN_MACROS.contains(&word);
    let (mut names, mut rest) = (vec![String::new()], include.name.as_str());
    while let Some(first) = rest.chars().next() {
        let (piece, after) = rest.split_at(split_word(rest).0.len().max(first.len_utf8()));
        if is_parameter(piece, within) || piece == "(" || names.len() > MOST_SPELLINGS {
            return None;
        }
        let mut bodies = vec![piece];
        bodies.extend(BUILT_IN_MACROS.contains(&piece).then_some("1"));
        for definition in
            definitions.get(piece).into_iter().flatten().filter(|own| own.parameters.is_none())
        {
            let body = definition.body.as_str();
            if body.contains(['>', '#', ' '])
                || expandable_words(body).any(|(word, _)| word != piece && is_macro(word))
            {
                return None;
            }
            bodies.push(body);
        }
        names = names
            .iter()
            .flat_map(|name| bodies.iter().map(move |body| format!("{name}{body}")))
            .collect();
        rest = after;
    }
    Some(names.into_iter().map(|name| Include { name, ..include.clone() }).collect())
}

/// All that can stand in a condition while its macros are expanded.
#[derive(Default)]
struct Expandable<'a> {
    words: HashSet<&'a str>,
    macros: Vec<&'a Macro>,
    /// Whether one of the macros joins words with `##`.
    pastes: bool,
}

impl<'a> Expandable<'a> {
    fn of(conditions: &[&'a String], definitions: &Definitions<'a>) -> Self {
        let mut expandable = Self::default();
        let mut new = Vec::from_iter(
            conditions.iter().flat_map(|text| expandable_words(text)).map(|(w, _)| w),
        );
        while !new.is_empty() {
            while let Some(word) = new.pop() {
                let own = definitions.get(word).filter(|_| !expandable.words.contains(word));
                expandable.words.insert(word);
                for &definition in own.into_iter().flatten() {
                    let words = expandable_words(&definition.body).map(|(word, _)| word);
                    new.extend(words.filter(|word| !is_parameter(word, Some(definition))));
                    expandable.pastes |=
                        ["##", "%:%:"].iter().any(|op| definition.body.contains(op));
                    expandable.macros.push(definition);
                }
            }
            let unreached = definitions.keys().filter(|name| !expandable.words.contains(*name));
            new.extend(unreached.filter(|name| expandable.can_paste(name)));
        }
        expandable
    }

    fn can_produce(&self, name: &str) -> bool {
        self.words.contains(name) || self.can_paste(name)
    }

    /// Whether two or more of the words, joined, give this name.
    fn can_paste(&self, name: &str) -> bool {
        if !self.pastes {
            return false;
        }
        let mut starts = vec![0];
        for end in 1..=name.len() {
            let is_piece = |&start: &usize| {
                let piece = name.get(start..end).unwrap_or_default();
                // An operator is only ever accepted before a `(`, so nothing is pasted onto its end.
                let can_stand_here = end == name.len() || !OPERATORS.contains(&piece);
                piece != name && can_stand_here && self.words.contains(piece)
            };
            if starts.iter().any(is_piece) {
                starts.push(end);
            }
        }
        starts.last() == Some(&name.len())
    }
}

/// Each identifier and number that is not in a string or asked about by `defined`, with the text after it.
fn expandable_words(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut is_asked_about = false;
    std::iter::from_fn(move || {
        loop {
            text = &text[text.bytes().position(|byte| is_word_byte(byte) || byte == b'"')?..];
            if let Some(rest) = text.strip_prefix('"') {
                // Only the plainest strings are skipped, so that no word can hide in one.
                let (string, after) = rest.split_once('"').unwrap_or((rest, rest));
                text = if string.contains(['\\', '\'', '(']) { rest } else { after };
                continue;
            }
            let (word, rest) = split_word(text);
            text = rest;
            if !std::mem::replace(&mut is_asked_about, word == "defined") {
                return Some((word, rest));
            }
        }
    })
}

fn is_parameter(word: &str, of: Option<&Macro>) -> bool {
    of.and_then(|own| own.parameters.as_ref()).is_some_and(|all| all.iter().any(|own| own == word))
}

/// The one name that a macro hands its argument to unchanged, if that is all it does.
fn forwards_to(definition: &Macro) -> Option<&str> {
    let mut body = definition.body.as_str();
    while let Some(inner) = body.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        body = inner.trim();
    }
    let (name, rest) = split_word(body);
    let is_all = match definition.parameters.as_deref() {
        None => rest.is_empty(),
        Some([parameter]) => rest.replace(' ', "") == format!("({parameter})"),
        Some(_) => false,
    };
    is_all.then_some(name)
}

/// The header name in `(<a.h>)`.
fn argument(text: &str) -> Option<Include> {
    let (include, rest) =
        Include::at_start(text.trim_start().strip_prefix('(')?.trim_start(), true)?;
    rest.trim_start().starts_with(')').then_some(include)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(source: &str) -> Result<Vec<String>, Uncached> {
        let probes = probes(&[&Directives::read(source.as_bytes())])?;
        Ok(probes.into_iter().map(|include| include.name).collect())
    }

    #[test]
    fn a_name_is_followed_through_continuations_and_macros_that_forward_it() {
        for source in [
            "#if defined(__has_include) && __has_include( \\\n <a.h>)",
            "#define HAVE __has_include\n#elif HAVE(\"a.h\")",
            "#define A(x) 0\n#define A(x) (__has_include(x))\n#define B(...) A(__VA_ARGS__)\n#if B(<a.h>)",
            "#define HAS_A __has_include(<a.h>)\n#define C(x) HAS_##x\n#if C(A)",
            "#define UNUSED(x) __has_include(#x)\n#define a 1\n#if __has_include(<a.h>)",
        ] {
            assert_eq!(names(source).unwrap(), ["a.h"], "{source}");
        }
    }

    #[test]
    fn a_word_of_a_forwarded_name_may_be_a_macro_or_not() {
        let source = "#define HAS(x) __has_include(x)\n#define h 0.1f\n#if HAS(<a.h>)";
        assert_eq!(names(source).unwrap(), ["a.0.1f", "a.h"]);
    }

    #[test]
    fn a_name_or_an_operator_that_macros_build_is_not_guessed() {
        for source in [
            "#define H <a.h>\n#if __has_include(H)",
            "#define HAS(x) __has_include(<x.h>)\n#if HAS(a)",
            "#define HAS(x) __has_include(x)\n#define a b\n#define b c\n#if HAS(<a.h>)",
            "#define CALL(f) f(<a.h>)\n#if CALL(__has_include)",
            "#define C(a, b, c) a##b##c\n#if C(__h, as_i, nclude)(<a.h>)",
            "#define HAS __has_include\n#define C(a, b) a##b\n#if C(H, AS)(<a.h>)",
            "#if '\"' && __has_include(H) && '\"'",
        ] {
            assert_eq!(names(source), Err(Uncached::UnknownProbe), "{source}");
        }
    }
}
