//! Works out what a run of the host compiler's preprocessor depends on.

use std::path::Path;

use cudascout_action::timestamps::Start;
use cudascout_action::{Fact, FactContext};

use crate::headers::executed::Executed;
use crate::headers::{Include, Markers, Observer, Reads, Scans};
use crate::rewrites::fixed_names::twins::Twins;
use crate::rewrites::relocate::Folders;
use crate::toolchain::{HostCompiler, contents};
use crate::uncached::Uncached;

/// Works out the conditions (facts) under which a call's preprocessed source stays the same.
#[derive(Clone, Copy)]
pub struct SourceFacts<'a> {
    pub compiler: &'a HostCompiler,
    pub folders: &'a Folders,
    pub context: &'a FactContext<'a>,
    pub scans: &'a Scans,
    pub start: Start,
}

impl SourceFacts<'_> {
    pub fn twins(&self) -> Twins<'_> {
        Twins {
            fixed_names: &self.folders.fixed_names,
            compiler: self.compiler,
            digests: self.context.digests,
        }
    }

    /// Returns the conditions under which the source at `path` preprocesses to `preprocessed`
    /// again. `executed` has the `#include` directives that `-dI` printed, if it was used.
    pub fn of_source(
        &self,
        path: &str,
        preprocessed: &[u8],
        executed: Option<&[Executed<'_>]>,
    ) -> Result<Vec<Fact>, Uncached> {
        let Self { compiler, folders, context, .. } = *self;
        let markers = Markers::read(preprocessed)?;
        if !markers.named.contains(path) {
            return Err(Uncached::NoLineMarkers);
        }
        let args = Vec::from_iter(compiler.real_args.iter().map(String::as_str));
        let reads = Reads {
            source: Some(path),
            entered: &markers.entered,
            executed,
            generated: &[],
            args: &args,
        };
        let mut facts = self.of_headers(&reads)?;
        if has_date_or_time(preprocessed) {
            return Err(Uncached::Clock);
        }
        facts.extend(folders.path_facts_of_source(preprocessed, context));
        facts.extend(compiler.tool.facts.iter().cloned());

        // A message may quote a file that only a `#line` names.
        for named in markers.named.difference(&markers.entered).filter(|named| *named != path) {
            facts.push(contents(named, context).unwrap_or_else(|_| {
                if Path::new(named).is_dir() {
                    Fact::Folder(named.clone())
                } else {
                    Fact::Absent(named.clone())
                }
            }));
            facts.extend(folders.require_unmoved_roots(context.roots.containing(named), context));
        }
        Ok(facts)
    }

    /// Returns the conditions on headers: the checksums of those that were read, and the absence of
    /// those that were searched for and not found.
    pub fn of_headers(&self, reads: &Reads<'_>) -> Result<Vec<Fact>, Uncached> {
        let Self { compiler, folders, context, scans, start } = *self;
        let include_paths = compiler.include_paths()?;
        // Identical `#pragma once` headers are merged only if the preprocessor printed its
        // `#include` directives (`-dI`).
        let are_merged = &|first: &str, later: &str, include: &Include| {
            reads.executed.is_some() && self.twins().are_merged(first, later, include)
        };
        let observation =
            Observer { context, scans, search: &include_paths.of_call, start, are_merged }
                .observe(reads)?;
        let mut facts = observation.facts;
        facts.extend(folders.require_unmoved_roots(observation.fixed_roots, context));
        facts.extend(folders.facts_of_built_in_folders(&include_paths.built_in, context));
        Ok(facts)
    }
}

/// Returns whether preprocessed source has a string in the format of `__DATE__`, `__TIME__` or
/// `__TIMESTAMP__`. An `#if` cannot test a string, so such a string is the only effect that those
/// macros can have.
fn has_date_or_time(source: &[u8]) -> bool {
    // `A` stands for a capital, `a` for a small letter, `0` for a digit, and `_` for a digit or a
    // blank.
    const FORMS: [&[u8]; 3] = [b"Aaa _0 0000", b"00:00:00", b"Aaa Aaa _0 00:00:00 0000"];
    let fits = |(form, byte): (&u8, &u8)| match form {
        b'A' => byte.is_ascii_uppercase(),
        b'a' => byte.is_ascii_lowercase(),
        b'0' => byte.is_ascii_digit(),
        b'_' => byte.is_ascii_digit() || *byte == b' ',
        _ => form == byte,
    };
    memchr::memchr_iter(b'"', source).map(|quote| &source[quote + 1..]).any(|string| {
        // Within another string, the closing quote has a backslash before it.
        let ends_after = |form: &[u8]| matches!(string.get(form.len()), Some(b'"' | b'\\'));
        FORMS.iter().any(|form| ends_after(form) && form.iter().zip(string).all(fits))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_clock_macros_give_is_seen_also_within_a_string() {
        for source in [r#"f("Jan  2 2031");"#, r#""\"09:15:00\"""#, r#""Thu Jan 12 09:15:00 2031""#]
        {
            assert!(has_date_or_time(source.as_bytes()), "{source}");
        }
        assert!(!has_date_or_time(br#"f("since Jan  2 2031", "09:15:00.5", "9:15");"#));
    }
}
