//! Running steps, and keeping what they print in nvcc's order.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::process::ExitStatus;
use std::sync::Mutex;

use cudascout_base::files;

use super::script::{Kind, Script, Step};
use super::threads::{Width, lock, side_by_side};
use crate::cache::{Cache, Entry, Printed, Stats};
use crate::call::{Call, Uncached};
use crate::memory::{Finished, Gate, Work};

/// Why the steps did not get to their end.
#[derive(Clone)]
pub enum Stop {
    /// The step at this place failed, as it would have under nvcc.
    Failed(usize, ExitStatus),
    /// nvcc must do the work itself.
    Uncached(Uncached),
}

impl From<Uncached> for Stop {
    fn from(reason: Uncached) -> Self {
        Self::Uncached(reason)
    }
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Uncached(Uncached::Io)
    }
}

/// How a step got its result, if it has one.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Ran,
    Reused,
    Failed,
}

struct Done {
    printed: Printed,
    seconds: f64,
    origin: Origin,
}

pub struct Runner<'a> {
    pub call: &'a Call,
    pub script: &'a Script,
    pub cache: &'a Cache,
    gate: &'a Gate,
    done: Mutex<BTreeMap<usize, Done>>,
}

impl<'a> Runner<'a> {
    pub fn new(call: &'a Call, script: &'a Script, cache: &'a Cache, gate: &'a Gate) -> Self {
        Self { call, script, cache, gate, done: Mutex::default() }
    }

    /// Runs a step by this line, and gives what it printed and wrote to `files`.
    pub fn run(&self, step: &Step, line: &str, files: &[&str]) -> Result<Entry, Stop> {
        let program =
            if step.kind == Kind::Preprocess { "cpp" } else { files::name_of(&step.program) };
        let Finished { output, seconds } = self.run_aside(program, line)?;
        let printed = Printed { stdout: output.stdout, stderr: output.stderr };
        let mut entry = Entry { seconds, printed, files: Vec::new() };
        let origin = if output.status.success() { Origin::Ran } else { Origin::Failed };
        self.record(step, &entry, origin);
        match output.status.code() {
            Some(0) => {}
            // nvcc has words of its own for a program that crashed, or could not start.
            Some(126..=159) | None if !crate::memory::is_kill(output.status) => {
                return Err(Uncached::Steps.into());
            }
            _ => return Err(Stop::Failed(step.index, output.status)),
        }
        entry.files = files.iter().map(fs::read).collect::<Result<_, _>>()?;
        Ok(entry)
    }

    /// Runs a line that is no step of nvcc's. Its memory is remembered under `program`.
    pub fn run_aside(&self, program: &str, line: &str) -> io::Result<Finished> {
        let work = Work { program, file: files::name_of(self.call.source()) };
        self.gate.run(&mut self.script.shell(line), &work, self.cache)
    }

    /// Puts a result where the step would have.
    pub fn restore(&self, step: &Step, entry: &Entry, files: &[&str]) -> Result<(), Stop> {
        files.iter().zip(&entry.files).try_for_each(|(file, bytes)| fs::write(file, bytes))?;
        self.record(step, entry, Origin::Reused);
        Ok(())
    }

    /// Works on the items in order, those that are ready first. After a failure no more are started.
    pub fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        is_ready: impl Fn(&I) -> bool + Sync,
        work: impl Fn(&I) -> Result<T, Stop> + Sync,
    ) -> Result<Vec<T>, Stop> {
        let results = Mutex::new(Vec::from_iter(items.iter().map(|_| None)));
        side_by_side(
            items.len(),
            Width::of(self.call.threads()),
            &|index| is_ready(&items[index]),
            &|index| {
                let result = work(&items[index]);
                lock(&results)[index].insert(result).is_ok()
            },
        );
        std::mem::take(&mut *lock(&results)).into_iter().flatten().collect()
    }

    /// Whether nvcc is known to get as far as the step at this place.
    pub fn has_passed_all_before(&self, index: usize) -> bool {
        let done = lock(&self.done);
        done.range(..index).filter(|(_, done)| done.origin != Origin::Failed).count() == index
    }

    /// What nvcc would have printed up to and with the step at `last`.
    pub fn printed(&self, last: usize) -> Printed {
        let mut all = Printed { stdout: Vec::new(), stderr: self.script.warnings.clone() };
        for (_, Done { printed, .. }) in lock(&self.done).range(..=last) {
            all.stdout.extend(&printed.stdout);
            all.stderr.extend(&printed.stderr);
        }
        all
    }

    /// What the steps took, now or when they were cached.
    pub fn seconds(&self) -> f64 {
        lock(&self.done).values().map(|done| done.seconds).sum()
    }

    pub fn count(&self, stats: &mut Stats) {
        for (index, done) in lock(&self.done).iter() {
            let counted = u64::from(self.script.steps[*index].kind.is_nvidias_compiler());
            if done.origin == Origin::Reused {
                stats.steps_reused += counted;
                stats.milliseconds_saved += (done.seconds * 1000.0) as u64;
            } else {
                stats.steps_run += counted;
            }
        }
    }

    pub fn record(&self, step: &Step, entry: &Entry, origin: Origin) {
        let done = Done { printed: entry.printed.clone(), seconds: entry.seconds, origin };
        lock(&self.done).insert(step.index, done);
    }
}
