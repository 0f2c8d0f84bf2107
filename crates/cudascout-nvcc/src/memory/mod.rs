//! Running a compiler only when there is memory for it.
//!
//! Jobs queue by age, across all of a user's builds. The oldest always runs. Any other runs while
//! it fits beside those that are older. If they outgrow what was expected, it stops and waits again.

mod available;
mod queue;
mod tree;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use cudascout_base::{Error, Result, System, storage};
use cudascout_engine::prelude::*;

use self::available::{Available, field, text};
use self::queue::{Others, Ticket};
use self::tree::Tree;
use crate::cache::{Cache, holds};
use crate::size;

const VARIABLE: &str = "CUDASCOUT_MEMORY";
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// For a program that was never measured.
const FIRST_GUESS: u64 = 512 << 20;
/// For a job that was over before it could be measured.
const LEAST: u64 = 32 << 20;
/// No other job fits beside one that claims this.
const ALONE: u64 = u64::MAX;

pub struct Gate {
    limit: u64,
    queue: Option<PathBuf>,
}

/// One run of a compiler, as its memory is remembered.
pub struct Work<'a> {
    pub program: &'a str,
    /// The source's name alone, which is the same in any folder.
    pub file: &'a str,
}

/// A program that has ended.
pub struct Finished {
    pub output: Output,
    /// How long it ran, less any wait.
    pub seconds: f64,
}

struct Attempt {
    /// `None` if it was stopped to make room.
    finished: Option<Finished>,
    peak: u64,
}

impl Gate {
    pub fn new(system: &System) -> Result<Self> {
        let limit = size::in_variable(system, VARIABLE)?;
        if let Some(bytes @ ..1024) = limit {
            let message = format!("{VARIABLE}: `{bytes}` has no unit; write a size such as 12G");
            return Err(Error::invalid(message));
        }
        let queue = storage::queue(system).ok().filter(|_| cfg!(target_os = "linux"));
        Ok(Self { limit: limit.unwrap_or(u64::MAX), queue })
    }

    /// Runs a command to its end. `cache` has the notes of what earlier runs took.
    pub fn run(
        &self,
        command: &mut Command,
        work: &Work<'_>,
        cache: &Cache,
    ) -> io::Result<Finished> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // For a new file, the best guess is what the program took for the last one.
        let subjects = [format!("{} for {}", work.program, work.file), work.program.to_owned()];
        let remembered = || subjects.iter().find_map(|subject| cache.note(subject)?.parse().ok());
        let available = Available::below(Path::new("/"));
        let join = |claim| Ticket::take(self.queue.as_ref()?, claim);

        let (mut ticket, mut least) = (join(remembered().unwrap_or(FIRST_GUESS)), 0);
        loop {
            let claim = || remembered().unwrap_or(FIRST_GUESS).max(least);
            ticket.iter().for_each(|ticket| self.wait(ticket, &available, claim));
            let kills = kills_for_memory();
            let Attempt { finished, peak } =
                self.attempt(command, ticket.as_ref(), &available, claim())?;
            match finished {
                None => least = least.max(peak + peak / 2),
                Some(run) if least != ALONE && was_killed(&run.output, kills) => {
                    (ticket, least) = (join(ALONE), ALONE);
                }
                Some(run) => {
                    for subject in subjects.iter().filter(|_| run.output.status.success()) {
                        cache.set_note(subject, &peak.max(LEAST).to_string());
                    }
                    return Ok(run);
                }
            }
        }
    }

    fn wait(&self, ticket: &Ticket, available: &Available, claim: impl Fn() -> u64) {
        loop {
            let (claim, others) = (claim(), ticket.others());
            ticket.update(claim, 0);
            let needed = others.claimed_by_older.saturating_add(claim);
            if others.older == 0 || needed < self.budget(available, &others, 0) {
                return;
            }
            // Those far back in the queue need not look often.
            thread::sleep(Duration::from_millis(10) * others.older.min(100));
        }
    }

    fn attempt(
        &self,
        command: &mut Command,
        ticket: Option<&Ticket>,
        available: &Available,
        claim: u64,
    ) -> io::Result<Attempt> {
        let (clock, child) = (Instant::now(), command.spawn()?);
        let (mut tree, mut peak, mut is_stopped) = (Tree::new(child.id()), 0, false);
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output()));
        let output = loop {
            if let Ok(output) = receiver.recv_timeout(BETWEEN_LOOKS) {
                break output?;
            }
            let Some(ticket) = ticket else { continue };
            let used = tree.measure();
            peak = peak.max(used);
            ticket.update(claim.max(peak), used);
            let others = ticket.others();
            is_stopped |= others.older > 0
                && others.used_by_older + used > self.budget(available, &others, used);
            if is_stopped {
                tree.kill();
            }
        };
        let is_over = output.status.success() || !is_stopped;
        let finished = is_over.then(|| Finished { output, seconds: clock.elapsed().as_secs_f64() });
        Ok(Attempt { finished, peak })
    }

    /// What all the jobs together may take.
    fn budget(&self, available: &Available, others: &Others, used: u64) -> u64 {
        let free = available.now().unwrap_or(i64::MAX);
        (others.used + used).saturating_add_signed(free).min(self.limit)
    }
}

/// How many processes the kernel has killed for memory.
fn kills_for_memory() -> Option<u64> {
    field(&text(Path::new("/proc/vmstat")), "oom_kill ")
}

/// gcc only says in words that one of its programs was killed.
fn was_killed(output: &Output, kills_before: Option<u64>) -> bool {
    let is_told = || holds(&output.stderr, "Killed signal") || kills_for_memory() > kills_before;
    is_kill(output.status) || !output.status.success() && is_told()
}

/// Whether a program got `SIGKILL`. If its child did, a shell ends with 137, and nvcc with 9.
pub fn is_kill(status: ExitStatus) -> bool {
    #[cfg(target_os = "linux")]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGKILL) {
        return true;
    }
    matches!(status.code(), Some(9 | 137))
}
