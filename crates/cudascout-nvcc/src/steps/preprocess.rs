//! The preprocessor, and what its output depends on.

use std::sync::atomic::Ordering;

use cudascout_action::{Action, Fact, Outcome};

use super::{PlanRun, StepContext, StepResult};
use crate::headers::{Markers, Reads};
use crate::plan::Step;
use crate::rewrites::arch_list;
use crate::toolchain::contents;
use crate::uncached::Uncached;

impl<'a> PlanRun<'a> {
    pub(super) fn preprocess(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let StepContext { call, context, folders, .. } = self.shared;
        let mut action = self.action(step, Default::default());
        // With the source in the key, the results for its many versions do not push each other out.
        let source = context.digests.of(call.source())?;
        action.more_key = action.more_key.with("the source", [source]).and(&folders.key());
        let run = |action: &Action<'_>| {
            self.run_cached(step, (action, &action.key()), |outcome| {
                self.facts_of_source(step, outcome).map(Some)
            })
        };

        if let Some(rewritten) = arch_list::without_list(&action).filter(|_| self.is_fast()) {
            match run(&rewritten) {
                Ok(done) if arch_list::has_served(&done.outcome) => return Ok(done),
                // The runs for the other architectures would most likely fail too, and are stopped.
                Ok(_) => self.needs_arch_list.store(true, Ordering::Relaxed),
                Err(Uncached::Stopped) => {}
                Err(reason) => return Err(reason),
            }
        }
        run(&action)
    }

    fn facts_of_source(&self, step: &Step, outcome: &Outcome) -> Result<Vec<Fact>, Uncached> {
        let StepContext { call, context, folders, tools, .. } = self.shared;
        let source = outcome.outputs[&step.outputs[0]].bytes()?;
        let markers = Markers::read(&source)?;
        // nvcc always includes `cuda_runtime.h`.
        if markers.entered.is_empty() {
            return Err(Uncached::NoLineMarkers);
        }
        if has_date_or_time(&source) {
            return Err(Uncached::Clock);
        }
        let source_path = call.source().to_str().ok_or(Uncached::Characters)?;
        let args = Vec::from_iter(tools.preprocessor.real_args.iter().map(String::as_str));
        let reads = Reads {
            source: Some(source_path),
            entered: &markers.entered,
            generated: &[],
            args: &args,
        };
        let mut facts = self.facts_of_headers(&reads)?;
        facts.extend(folders.pins_of_source(&source, context));
        facts.extend(tools.preprocessor.tool.facts.iter().cloned());

        // A later step's message may quote a file that only a `#line` names.
        for path in markers.named.difference(&markers.entered).filter(|path| *path != source_path) {
            facts.push(contents(path, context).unwrap_or_else(|_| {
                match std::path::Path::new(path).is_dir() {
                    true => Fact::Folder(path.clone()),
                    false => Fact::Absent(path.clone()),
                }
            }));
            facts.extend(folders.pin(context.roots.containing(path), context));
        }
        Ok(facts)
    }
}

/// Whether a string has the form that `__DATE__`, `__TIME__` or `__TIMESTAMP__` gives. A string cannot take
/// part in an `#if`, so however those were reached, this is all that they can do.
fn has_date_or_time(source: &[u8]) -> bool {
    // `A` stands for a capital, `a` for a small letter, `0` for a digit, and `_` for a digit or a blank.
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
