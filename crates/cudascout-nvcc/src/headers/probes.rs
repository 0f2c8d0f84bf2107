//! Finds every header name that `__has_include` may have asked for. Such a name is called a
//! *probe*.
//!
//! The operator works only in the condition of an `#if`. So only the conditions matter, and the
//! macros that they can expand under any of their definitions. There, the operator must appear in
//! one of the forms below. Any other use means that the names cannot be known.
//!
//! - `defined(__has_include)`.
//! - `__has_include(<a.h>)` or `__has_include("a.h")`.
//! - `#define HAS __has_include` or `#define HAS(x) __has_include(x)`. Then `HAS` counts as the
//!   operator.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::directives::{Directives, Include, Macro, split_identifier};
use crate::byte_search::is_identifier_byte;
use crate::uncached::Uncached;

/// The spellings of `__has_include`. Before version 10, gcc defined the first two as macros for the
/// last two.
const OPERATORS: [&str; 4] =
    ["__has_include", "__has_include_next", "__has_include__", "__has_include_next__"];
/// Macros that compilers predefine, and that can occur in a header name such as `<linux/a.h>`.
const BUILT_IN_MACROS: [&str; 2] = ["linux", "unix"];
const MAX_SPELLINGS: usize = 64;

type Definitions<'a> = HashMap<&'a str, Vec<&'a Macro>>;

/// Returns the header names that the `#if` conditions of these files can pass to `__has_include`.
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
    while let Some(alias) = expandable.macros.iter().find(|definition| {
        !operators.contains(&*definition.name)
            && forwards_to(definition).is_some_and(|to| operators.contains(to))
    }) {
        operators.insert(&alias.name);
    }
    if let Some(pasted) = operators.iter().find(|name| expandable.can_paste(name)) {
        log::debug!(
            "macros in an `#if` may form `{pasted}` with `##`, so the headers that it tests for \
             are not known"
        );
        return Err(Uncached::UnknownProbe);
    }

    let bodies = expandable.macros.iter().filter(|definition| forwards_to(definition).is_none());
    let expressions = conditions.iter().map(|expression| (expression.as_str(), None));
    let mut probes = BTreeSet::new();
    for (expression, within) in
        expressions.chain(bodies.map(|definition| (definition.body.as_str(), Some(*definition))))
    {
        for (identifier, rest) in expandable_identifiers(expression)
            .filter(|(identifier, _)| operators.contains(identifier))
        {
            // Between `<` and `>`, macros are expanded unless the operator is written directly in
            // the `#if`.
            let is_literal = within.is_none() && OPERATORS.contains(&identifier);
            let spelled = |include: Include| {
                if include.is_quoted || is_literal {
                    Some(vec![include])
                } else {
                    spellings(&include, within, &definitions)
                }
            };
            let Some(includes) = argument(rest).and_then(spelled) else {
                log::debug!("cannot tell which header `{identifier}` tests for in `{expression}`");
                return Err(Uncached::UnknownProbe);
            };
            probes.extend(includes);
        }
    }
    Ok(probes)
}

/// Returns each name that `<a.h>` can become when `a` or `h` is a macro. Returns `None` if that
/// needs more than substituting a simple macro body.
fn spellings(
    include: &Include,
    within: Option<&Macro>,
    definitions: &Definitions<'_>,
) -> Option<Vec<Include>> {
    let is_macro = |identifier: &str| {
        definitions.contains_key(identifier) || BUILT_IN_MACROS.contains(&identifier)
    };
    let (mut names, mut rest) = (vec![String::new()], include.name.as_str());
    while let Some(first) = rest.chars().next() {
        let (piece, after) = rest.split_at(split_identifier(rest).0.len().max(first.len_utf8()));
        if is_parameter(piece, within) || piece == "(" || names.len() > MAX_SPELLINGS {
            return None;
        }
        let mut bodies = vec![piece];
        bodies.extend(BUILT_IN_MACROS.contains(&piece).then_some("1"));
        for definition in definitions
            .get(piece)
            .into_iter()
            .flatten()
            .filter(|definition| definition.parameters.is_none())
        {
            let body = definition.body.as_str();
            if body.contains(['>', '#', ' '])
                || expandable_identifiers(body)
                    .any(|(identifier, _)| identifier != piece && is_macro(identifier))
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

/// All the identifiers and macros that can appear while the `#if` conditions are expanded.
#[derive(Default)]
struct Expandable<'a> {
    identifiers: HashSet<&'a str>,
    macros: Vec<&'a Macro>,
    /// Whether one of the macros pastes tokens with `##`.
    pastes: bool,
}

impl<'a> Expandable<'a> {
    fn of(conditions: &[&'a String], definitions: &Definitions<'a>) -> Self {
        let mut expandable = Self::default();
        let mut pending = Vec::from_iter(
            conditions
                .iter()
                .flat_map(|condition| expandable_identifiers(condition))
                .map(|(identifier, _)| identifier),
        );
        while !pending.is_empty() {
            while let Some(identifier) = pending.pop() {
                if !expandable.identifiers.insert(identifier) {
                    continue;
                }
                for &definition in definitions.get(identifier).into_iter().flatten() {
                    let identifiers =
                        expandable_identifiers(&definition.body).map(|(identifier, _)| identifier);
                    pending.extend(
                        identifiers
                            .filter(|identifier| !is_parameter(identifier, Some(definition))),
                    );
                    expandable.pastes |=
                        ["##", "%:%:"].iter().any(|op| definition.body.contains(op));
                    expandable.macros.push(definition);
                }
            }
            let unreached =
                definitions.keys().filter(|name| !expandable.identifiers.contains(*name));
            pending.extend(unreached.filter(|name| expandable.can_paste(name)));
        }
        expandable
    }

    fn can_produce(&self, name: &str) -> bool {
        self.identifiers.contains(name) || self.can_paste(name)
    }

    /// Returns whether pasting two or more of the identifiers together can give `name`.
    fn can_paste(&self, name: &str) -> bool {
        if !self.pastes {
            return false;
        }
        let mut starts = vec![0];
        for end in 1..=name.len() {
            let is_piece = |&start: &usize| {
                let piece = name.get(start..end).unwrap_or_default();
                // `__has_include` is accepted only before a `(`, so nothing can be pasted onto its
                // end.
                let can_stand_here = end == name.len() || !OPERATORS.contains(&piece);
                piece != name && can_stand_here && self.identifiers.contains(piece)
            };
            if starts.iter().any(is_piece) {
                starts.push(end);
            }
        }
        starts.last() == Some(&name.len())
    }
}

/// Returns each identifier and number in `text`, with the text that follows it. Strings and the
/// operand of `defined` are skipped.
fn expandable_identifiers(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut follows_defined = false;
    std::iter::from_fn(move || {
        loop {
            text =
                &text[text.bytes().position(|byte| is_identifier_byte(byte) || byte == b'"')?..];
            if let Some(rest) = text.strip_prefix('"') {
                // A string with a backslash, quote or parenthesis may be misparsed, so it is
                // scanned as code. That way no identifier is missed.
                let (string, after) = rest.split_once('"').unwrap_or((rest, rest));
                text = if string.contains(['\\', '\'', '(']) { rest } else { after };
                continue;
            }
            let (identifier, rest) = split_identifier(text);
            text = rest;
            if !std::mem::replace(&mut follows_defined, identifier == "defined") {
                return Some((identifier, rest));
            }
        }
    })
}

fn is_parameter(identifier: &str, definition: Option<&Macro>) -> bool {
    let parameters = definition.and_then(|definition| definition.parameters.as_ref());
    parameters.is_some_and(|parameters| parameters.iter().any(|name| name == identifier))
}

/// Returns `G` for a macro that only forwards to it: `#define F G` or `#define F(x) G(x)`.
fn forwards_to(definition: &Macro) -> Option<&str> {
    let mut body = definition.body.as_str();
    while let Some(inner) = body.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        body = inner.trim();
    }
    let (name, rest) = split_identifier(body);
    let only_forwards = match definition.parameters.as_deref() {
        None => rest.is_empty(),
        Some([parameter]) => rest.replace(' ', "") == format!("({parameter})"),
        Some(_) => false,
    };
    only_forwards.then_some(name)
}

/// Parses the `(<a.h>)` or `("a.h")` that follows `__has_include`.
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
