//! Counts of what the cache has done, as lines of `number name`.

use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};
use std::path::Path;

use cudascout_store::disk;

const FILE: &str = "stats";

/// What the cache has done since it was last cleaned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    /// The calls that were answered whole.
    pub hits: u64,
    /// The calls that were compiled, perhaps from steps that were in the cache.
    pub misses: u64,
    /// The runs of cudafe++, cicc and ptxas that those were spared.
    pub steps_reused: u64,
    /// The runs of them that they took.
    pub steps_run: u64,
    /// What the hits and the reused steps took when they were compiled.
    pub milliseconds_saved: u64,
    /// The number of the other calls, by the reason in words.
    pub uncached: BTreeMap<String, u64>,
    /// About how large the cache is, so that it need not be measured after each compile.
    pub(crate) bytes: u64,
}

impl Stats {
    pub(super) fn read(folder: &Path) -> Self {
        Self::parse(&std::fs::read_to_string(folder.join(FILE)).unwrap_or_default())
    }

    /// Changes the counts in `folder`, one process at a time. `None` if they cannot be kept.
    pub(super) fn update(folder: &Path, change: &dyn Fn(&mut Self)) -> Option<()> {
        let mut file = disk::lock(&folder.join(FILE)).ok()?;
        let mut text = String::new();
        if file.metadata().ok()?.is_file() {
            _ = file.read_to_string(&mut text);
        }
        let mut stats = Self::parse(&text);
        change(&mut stats);
        let counts = stats.counts().map(|(name, count)| format!("{count} {name}\n")).concat();
        let reasons = stats.uncached.iter().map(|(reason, count)| format!("{count} {reason}\n"));
        file.rewind()
            .and_then(|()| file.write_all((counts + &reasons.collect::<String>()).as_bytes()))
            .ok()?;
        file.stream_position().and_then(|end| file.set_len(end)).ok()
    }

    fn parse(text: &str) -> Self {
        let lines =
            text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')?.split_once(' '));
        let mut counts: BTreeMap<_, _> = lines
            .filter_map(|(count, name)| Some((name.to_owned(), count.parse().ok()?)))
            .collect();
        let mut stats = Self::default();
        for (name, count) in stats.counts() {
            *count = counts.remove(name).unwrap_or(0);
        }
        Self { uncached: counts, ..stats }
    }

    fn counts(&mut self) -> [(&'static str, &mut u64); 6] {
        [
            ("bytes", &mut self.bytes),
            ("hits", &mut self.hits),
            ("misses", &mut self.misses),
            ("steps-reused", &mut self.steps_reused),
            ("steps-run", &mut self.steps_run),
            ("milliseconds-saved", &mut self.milliseconds_saved),
        ]
    }
}
