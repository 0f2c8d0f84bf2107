//! Summarises a build's cache hits and misses.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use cudascout_action::remote::protocol::Traffic;
use cudascout_base::files;
use cudascout_nvcc::{CallRecord, Verdict};

use crate::output::{counted, mebibytes};

/// File name prefixes of the test programs that CMake, Meson, Autoconf and the cc crate compile.
/// Their unusual flags are not the build's, so they cause no warnings.
const PROBE_PREFIXES: [&str; 6] =
    ["CMake", "sanitycheck", "sanity_check", "testfile.", "conftest.", "flag_check."];

#[derive(Default)]
pub struct Summary<'a> {
    pub hits: usize,
    pub remote_hits: usize,
    pub misses: usize,
    pub remote_steps: usize,
    /// The remote cache's traffic, if the build had a remote cache.
    pub traffic: Option<Traffic>,
    /// The number of cache misses that `--portable` would have avoided.
    misses_for_paths: usize,
    pub seconds_saved: f64,
    /// The source files to warn about, keyed by what happened to them and why.
    warned: BTreeMap<(&'static str, &'a str), BTreeSet<&'a str>>,
}

impl<'a> Summary<'a> {
    pub fn of(calls: &'a [CallRecord], traffic: Option<Traffic>) -> Self {
        let mut summary = Self { traffic, ..Self::default() };
        for call in calls {
            summary.seconds_saved += call.seconds_saved;
            summary.remote_steps += call.steps.iter().filter(|step| step.is_remote).count();
            if let Some(reason) = &call.not_portable {
                summary.warn(call, "could not be made portable", reason);
            }
            match &call.verdict {
                Verdict::Hit => summary.hits += 1,
                Verdict::RemoteHit => {
                    summary.hits += 1;
                    summary.remote_hits += 1;
                }
                Verdict::Miss { is_for_paths, .. } => {
                    summary.misses += 1;
                    summary.misses_for_paths += usize::from(*is_for_paths);
                }
                Verdict::Uncached(reason) => summary.warn(call, "bypassed the cache", reason),
                Verdict::Failed => {}
            }
        }
        summary
    }

    fn warn(&mut self, call: &'a CallRecord, what: &'static str, reason: &'a str) {
        if !is_probe(&call.source) {
            self.warned.entry((what, reason)).or_default().insert(&call.source);
        }
    }

    /// Returns one warning for each reason that compiles bypassed the cache or were not made
    /// portable.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warned.iter().map(|((what, reason), sources)| {
            let first = files::name_of(sources.first().copied().unwrap_or_default().as_ref());
            match sources.len() {
                1 => format!("{first} {what}: {reason}"),
                count => format!("{first} and {} more {what}: {reason}", count - 1),
            }
        })
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hits, misses, misses_for_paths, .. } = *self;
        let (hits_text, misses_text) =
            (counted(hits, "hit", "hits"), counted(misses, "miss", "misses"));
        write!(f, "cache: {hits_text}, {misses_text}, {} saved", duration(self.seconds_saved))?;
        if let Some(Traffic { bytes_read, bytes_written, .. }) = self.traffic {
            let hits = counted(self.remote_hits, "hit", "hits");
            write!(
                f,
                "; remote: {hits}, {} down, {} up",
                mebibytes(bytes_read),
                mebibytes(bytes_written)
            )?;
        }
        if self.remote_steps > 0 {
            write!(f, ", {} on workers", counted(self.remote_steps, "step", "steps"))?;
        }
        if misses_for_paths > 0 {
            let avoidable = counted(misses_for_paths, "miss", "misses");
            write!(f, "; different paths caused {avoidable}, which `--portable` avoids")?;
        }
        Ok(())
    }
}

/// Formats a duration, such as `4.2 s` or `3 min 5 s`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..60 => format!("{:.1} s", seconds.abs()),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

fn is_probe(source: &str) -> bool {
    PROBE_PREFIXES.iter().any(|start| files::name_of(source.as_ref()).starts_with(start))
        || source.contains("/CMakeFiles/CMakeScratch/")
}
