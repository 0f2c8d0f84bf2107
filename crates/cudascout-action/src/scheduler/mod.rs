//! The scheduler, which starts a program once a core and enough memory are free.

mod cores;
mod memory;
mod process;
mod procfs;

use std::io;
use std::process::{Command, ExitStatus};

use cudascout_base::{Result, System};

use self::cores::Cores;
pub use self::cores::{Parallelism, core_count};
use self::memory::{Memory, QueueEntry};
use self::process::Process;
pub use self::process::{Stderr, kill_when_thread_exits};
use crate::interrupt;
use crate::notes::Notes;
use crate::outcome::Outcome;

pub struct Scheduler {
    cores: Cores,
    memory: Memory,
}

/// One run of a program, as the scheduler sees it.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    /// The program's name, such as `gcc`. Peak memory is remembered by program and input file.
    pub program: &'a str,
    /// The name of the program's input file, without its folder.
    pub file: &'a str,
    /// The priority when waiting for a core, lowest first. It is the rank of the compiler call, and
    /// then the rank of the step within that call.
    pub rank: (usize, usize),
    /// How the program's messages are captured.
    pub stderr: Stderr,
    /// Cancels the work: once this returns `false`, the program is not started, or is killed.
    pub is_wanted: &'a (dyn Fn() -> bool + Sync),
}

impl Work<'_> {
    pub(crate) fn should_stop(&self) -> bool {
        interrupt::is_pending() || !(self.is_wanted)()
    }
}

impl Scheduler {
    pub fn new(system: &System, parallelism: Parallelism, notes: Notes) -> Result<Self> {
        Ok(Self { cores: Cores::new(parallelism), memory: Memory::new(system, notes)? })
    }

    /// Runs a command to completion, and retries it if it is killed for lack of memory. Returns
    /// `None` if the work was cancelled, or a signal such as Ctrl-C arrived.
    pub fn run(&self, command: &mut Command, work: &Work<'_>) -> io::Result<Option<Outcome>> {
        let Some(_core) = self.cores.take(work.rank, &|| work.should_stop()) else {
            return Ok(None);
        };
        kill_when_thread_exits(command);
        let mut place = self.memory.join_queue(work.program, work.file);
        while place.wait_for_turn(&|| work.should_stop()) {
            if let Some(outcome) = attempt(command, work, &mut place)? {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }
}

/// Runs the command once. Returns `None` if it was cancelled, or must run again when more memory is
/// free.
fn attempt(
    command: &mut Command,
    work: &Work<'_>,
    place: &mut QueueEntry<'_>,
) -> io::Result<Option<Outcome>> {
    let kills_before = memory::kills_by_kernel();
    let (mut process, mut is_stopped) = (Process::start(command, work.stderr)?, false);
    let outcome = loop {
        if let Some(outcome) = process.wait_briefly()? {
            break Outcome { peak_bytes: place.peak(), ..outcome };
        }
        let fits = place.still_fits(process.resident_bytes());
        is_stopped |= !fits || work.should_stop();
        if is_stopped {
            process.kill();
        }
    };
    if outcome.status.success() {
        place.remember_peak();
        return Ok(Some(outcome));
    }
    if is_stopped || work.should_stop() {
        place.raise_claim();
        return Ok(None);
    }
    // When one of gcc's subprocesses is killed, gcc reports that only in a message.
    let was_killed = was_killed(outcome.status)
        || outcome.printed.contains("Killed signal")
        || memory::kills_by_kernel() > kills_before;
    if was_killed && !place.is_alone() {
        log::debug!(
            "{} for {}: killed, perhaps for lack of memory, so it runs again with no other \
             compile in parallel",
            work.program,
            work.file
        );
        place.requeue_alone();
        return Ok(None);
    }
    Ok(Some(outcome))
}

/// Returns whether a program or its child was killed by `SIGKILL`. When a child is killed, a shell
/// exits with 137, and some compiler drivers with 9.
pub fn was_killed(status: ExitStatus) -> bool {
    #[cfg(target_os = "linux")]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGKILL) {
        return true;
    }
    matches!(status.code(), Some(9 | 137))
}
