//! Running a program only when there is memory for it.
//!
//! Jobs queue by age, across all of a user's builds. The oldest always runs. Any other runs while
//! it fits beside those that are older. If they outgrow what was expected, it stops and waits again.

mod available;
mod queue;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use cudascout_base::{Error, Result, System, storage};

use self::available::Available;
use self::queue::{Others, Ticket};
use super::procfs::{field, text};
use crate::notes::Notes;
use crate::size;

const VARIABLE: &str = "CUDASCOUT_MEMORY";
/// For a program that was never measured.
const FIRST_GUESS: u64 = 512 << 20;
/// For a job that was over before it could be measured.
const LEAST: u64 = 32 << 20;
/// No other job fits beside one that claims this.
const ALONE: u64 = u64::MAX;

pub struct Memory {
    limit: u64,
    queue: Option<PathBuf>,
    notes: Notes,
}

/// One job's place in the queue.
pub struct Place<'a> {
    memory: &'a Memory,
    available: Available,
    /// `None` where there is no queue. The job then always runs.
    ticket: Option<Ticket>,
    /// The notes of what the program took for this file, and for any file.
    subjects: [String; 2],
    /// The job claims at least this, whatever the notes say.
    least: u64,
    claim: u64,
    peak: u64,
}

impl Memory {
    pub fn new(system: &System, notes: Notes) -> Result<Self> {
        let limit = size::in_variable(system, VARIABLE)?;
        if let Some(bytes @ ..1024) = limit {
            let message = format!("{VARIABLE}: `{bytes}` has no unit; write a size such as 12G");
            return Err(Error::invalid(message));
        }
        let queue = storage::queue(system).ok().filter(|_| cfg!(target_os = "linux"));
        Ok(Self { limit: limit.unwrap_or(u64::MAX), queue, notes })
    }

    pub fn join_queue(&self, program: &str, file: &str) -> Place<'_> {
        let mut place = Place {
            memory: self,
            available: Available::below(Path::new("/")),
            ticket: None,
            subjects: [format!("memory of {program} for {file}"), format!("memory of {program}")],
            least: 0,
            claim: 0,
            peak: 0,
        };
        place.take_ticket();
        place
    }
}

impl Place<'_> {
    /// Waits until the job fits. Gives `false` if `should_stop` gives `true` first.
    pub fn wait_for_turn(&mut self, should_stop: &dyn Fn() -> bool) -> bool {
        let mut has_waited = false;
        while !should_stop() {
            // Meanwhile another job may have shown what the program takes.
            (self.claim, self.peak) = (self.expected(), 0);
            let Some(ticket) = &self.ticket else { return true };
            ticket.update(self.claim, 0);
            let others = ticket.others();
            let needed = others.claimed_by_older.saturating_add(self.claim);
            if others.older == 0 || needed < self.budget(&others, 0) {
                return true;
            }
            if !std::mem::replace(&mut has_waited, true) {
                log::debug!("{}: waiting for {} MiB", self.subjects[0], self.claim >> 20);
            }
            // Those far back in the queue need not look often.
            thread::sleep(Duration::from_millis(10) * others.older.min(100));
        }
        false
    }

    /// Tells the others what the running job uses. Gives `false` if it must stop to make room.
    pub fn still_fits(&mut self, used: u64) -> bool {
        self.peak = self.peak.max(used);
        let Some(ticket) = &self.ticket else { return true };
        ticket.update(self.claim.max(self.peak), used);
        let others = ticket.others();
        others.older == 0 || others.used_by_older + used <= self.budget(&others, used)
    }

    /// After a run that was stopped, which had not reached its peak yet.
    pub fn expect_more(&mut self) {
        self.least = self.least.max(self.peak + self.peak / 2);
    }

    /// Goes to the end of the queue, to run with no other job beside it.
    pub fn go_alone(&mut self) {
        self.least = ALONE;
        self.take_ticket();
    }

    pub fn is_alone(&self) -> bool {
        self.least == ALONE
    }

    pub fn peak(&self) -> u64 {
        self.peak
    }

    pub fn remember_peak(&self) {
        for subject in &self.subjects {
            self.memory.notes.write(subject, &self.peak.max(LEAST));
        }
    }

    fn take_ticket(&mut self) {
        let folder = self.memory.queue.as_ref();
        self.ticket = folder.and_then(|folder| Ticket::take(folder, self.expected()));
    }

    /// For a new file, the best guess is what the program took for the last one.
    fn expected(&self) -> u64 {
        let remembered = self.subjects.iter().find_map(|subject| self.memory.notes.read(subject));
        remembered.unwrap_or(FIRST_GUESS).max(self.least)
    }

    /// What all the jobs together may take.
    fn budget(&self, others: &Others, used: u64) -> u64 {
        let free = self.available.now().unwrap_or(i64::MAX);
        (others.used + used).saturating_add_signed(free).min(self.memory.limit)
    }
}

/// How many processes the kernel has killed for memory.
pub fn kills_by_kernel() -> Option<u64> {
    field(&text(Path::new("/proc/vmstat")), "oom_kill ")
}
