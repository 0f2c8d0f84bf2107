//! Prints a compiler's messages on this process's stdout and stderr, when cudascout runs in place
//! of that compiler.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudascout_action::Printed;

/// Prints a call's messages. On a terminal, the messages of each subprocess appear as soon as it
/// ends.
pub struct Console {
    is_terminal: bool,
    shown: Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    /// The messages of the running compile that have been printed already, before it has ended.
    printed_early: Printed,
    /// The lines that nvcc itself printed for earlier sources of the same call. They are not
    /// repeated, since plain nvcc would print each only once.
    nvcc_lines: Vec<Vec<u8>>,
}

impl Console {
    pub fn of_process() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), shown: Mutex::default() }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn has_shown_any(&self) -> bool {
        let shown = self.shown();
        !shown.printed_early.is_empty() || !shown.nvcc_lines.is_empty()
    }

    /// Prints a step's messages right away if stderr is a terminal. Otherwise nobody is watching,
    /// so they are held back in case plain nvcc has to repeat the call.
    pub fn show_early(&self, printed: &Printed) {
        if self.is_terminal {
            let mut shown = self.shown();
            shown.write(&printed.stdout, &printed.stderr);
            shown.printed_early.append(printed);
        }
    }

    /// Prints the part of `all` that [`Self::show_early`] has not printed yet. `all` is the
    /// complete output of one compile.
    pub fn finish(&self, all: &Printed) {
        let mut shown = self.shown();
        let early = std::mem::take(&mut shown.printed_early);
        let stdout = all.stdout.strip_prefix(&*early.stdout).unwrap_or(&all.stdout);
        shown.write(stdout, all.stderr.strip_prefix(&*early.stderr).unwrap_or(&all.stderr));
        shown
            .nvcc_lines
            .extend(lines(&all.stderr).filter(|line| line.starts_with(b"nvcc ")).map(Vec::from));
    }

    fn shown(&self) -> MutexGuard<'_, Shown> {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shown {
    /// Writes to stdout and stderr. Errors are ignored, since a closed stream leaves nowhere to
    /// report them.
    fn write(&self, stdout: &[u8], stderr: &[u8]) {
        let new =
            lines(stderr).filter(|line| self.nvcc_lines.iter().all(|earlier| earlier != line));
        _ = io::stdout().write_all(stdout).and_then(|()| io::stdout().flush());
        _ = io::stderr().write_all(&Vec::from_iter(new).concat());
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}
