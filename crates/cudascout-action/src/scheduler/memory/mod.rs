//! Starting a program only when there is enough memory for it.
//!
//! Jobs queue by age, across all of a user's builds. The oldest job always runs. Each job *claims*
//! the memory that it is expected to need, and a younger job starts once its claim fits beside
//! those of the older jobs. If the jobs outgrow the memory, the younger one is killed and waits
//! again.

mod available;
mod queue;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use cudascout_base::{Error, Result, System, storage};

use self::available::MemoryLimits;
use self::queue::{OtherJobs, Ticket};
use super::procfs::{field, read_or_empty};
use crate::notes::Notes;
use crate::size;

const LIMIT_VARIABLE: &str = "CUDASCOUT_MEMORY";
/// The memory to expect of a program that has never been measured.
const FIRST_GUESS: u64 = 512 << 20;
/// The smallest peak memory use to record, in bytes, since a job may exit before it can be
/// measured.
const MIN_PEAK: u64 = 32 << 20;
/// The bytes of memory that a job reserves if it must run alone: so many that no other job fits.
const EXCLUSIVE_CLAIM: u64 = u64::MAX;

/// Delays each job until its expected memory use fits within `CUDASCOUT_MEMORY` and the memory that
/// is free.
pub struct Memory {
    limit: u64,
    queue: Option<PathBuf>,
    notes: Notes,
}

/// One job's place in the queue for memory.
pub struct QueueEntry<'a> {
    memory: &'a Memory,
    available: MemoryLimits,
    /// The job's file in the queue. It is `None` if there is no queue, and the job then always
    /// runs.
    ticket: Option<Ticket>,
    /// The names under which the program's peak memory is saved in the [`Notes`]: first for this
    /// input file, then for any file.
    subjects: [String; 2],
    /// The job reserves at least this many bytes of memory, whatever its past runs used.
    min_claim: u64,
    claim: u64,
    peak: u64,
}

impl Memory {
    pub fn new(system: &System, notes: Notes) -> Result<Self> {
        let limit = size::parse_variable(system, LIMIT_VARIABLE)?;
        if let Some(bytes @ ..1024) = limit {
            let message =
                format!("{LIMIT_VARIABLE}: `{bytes}` has no unit; write a size such as 12G");
            return Err(Error::invalid(message));
        }
        let queue = storage::queue(system).ok();
        let queue = if cfg!(target_os = "linux") { queue } else { None };
        Ok(Self { limit: limit.unwrap_or(u64::MAX), queue, notes })
    }

    pub fn join_queue(&self, program: &str, file: &str) -> QueueEntry<'_> {
        let mut place = QueueEntry {
            memory: self,
            available: MemoryLimits::below(Path::new("/")),
            ticket: None,
            subjects: [format!("memory of {program} for {file}"), format!("memory of {program}")],
            min_claim: 0,
            claim: 0,
            peak: 0,
        };
        place.take_ticket();
        place
    }
}

impl QueueEntry<'_> {
    /// Waits until there is enough memory for the job. Returns `false` if `should_stop` returns
    /// `true` first.
    pub fn wait_for_turn(&mut self, should_stop: &dyn Fn() -> bool) -> bool {
        let mut has_waited = false;
        while !should_stop() {
            // Estimate again each time, since another job may have measured this program meanwhile.
            (self.claim, self.peak) = (self.expected(), 0);
            let Some(ticket) = &self.ticket else { return true };
            ticket.update(self.claim, 0);
            let others = ticket.others();
            let needed = others.claimed_by_older.saturating_add(self.claim);
            if others.older == 0 || needed < self.budget(&others, 0) {
                return true;
            }
            if !std::mem::replace(&mut has_waited, true) {
                log::debug!(
                    "{}: waiting for {} MiB to be free",
                    self.subjects[0],
                    self.claim >> 20
                );
            }
            // A job far back in the queue need not poll often.
            thread::sleep(Duration::from_millis(10) * others.older.min(100));
        }
        false
    }

    /// Publishes that the running job now uses `used` bytes. Returns `false` if the job must be
    /// killed to make room for older jobs.
    pub fn still_fits(&mut self, used: u64) -> bool {
        self.peak = self.peak.max(used);
        let Some(ticket) = &self.ticket else { return true };
        ticket.update(self.claim.max(self.peak), used);
        let others = ticket.others();
        others.older == 0 || others.used_by_older + used <= self.budget(&others, used)
    }

    /// Raises the job's claim to 1.5 times its measured peak. Call it after killing a run, which
    /// had not reached its real peak yet.
    pub fn raise_claim(&mut self) {
        self.min_claim = self.min_claim.max(self.peak + self.peak / 2);
    }

    /// Moves the job to the end of the queue, to run with no other job beside it.
    pub fn requeue_alone(&mut self) {
        self.min_claim = EXCLUSIVE_CLAIM;
        self.take_ticket();
    }

    pub fn is_alone(&self) -> bool {
        self.min_claim == EXCLUSIVE_CLAIM
    }

    pub fn peak(&self) -> u64 {
        self.peak
    }

    pub fn remember_peak(&self) {
        for subject in &self.subjects {
            self.memory.notes.write(subject, &self.peak.max(MIN_PEAK));
        }
    }

    fn take_ticket(&mut self) {
        let folder = self.memory.queue.as_ref();
        self.ticket = folder.and_then(|folder| Ticket::take(folder, self.expected()));
    }

    /// Returns the bytes that the job is expected to need: the program's last peak for this file
    /// or, for a new file, its peak for the last file that it compiled.
    fn expected(&self) -> u64 {
        let remembered = self.subjects.iter().find_map(|subject| self.memory.notes.read(subject));
        remembered.unwrap_or(FIRST_GUESS).max(self.min_claim)
    }

    /// Returns the bytes that all the jobs together may use: their current use plus the free
    /// memory, up to the user's limit.
    fn budget(&self, others: &OtherJobs, used: u64) -> u64 {
        let free = self.available.now().unwrap_or(i64::MAX);
        (others.used + used).saturating_add_signed(free).min(self.memory.limit)
    }
}

/// Returns how many processes the kernel's out-of-memory killer has killed since boot.
pub fn kills_by_kernel() -> Option<u64> {
    field(&read_or_empty(Path::new("/proc/vmstat")), "oom_kill ")
}
