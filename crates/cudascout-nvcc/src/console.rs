//! This process's own streams, for a call that stands in for nvcc.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use cudascout_action::Printed;

/// Shows a call's messages. On a terminal, each step's come as soon as the step has ended.
pub struct Console {
    is_terminal: bool,
    shown: Mutex<Printed>,
}

impl Console {
    pub fn of_process() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), shown: Mutex::default() }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn has_shown_any(&self) -> bool {
        !self.shown.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// Elsewhere than on a terminal nobody is waiting for them, and nvcc may yet have to repeat the call.
    pub fn show_early(&self, printed: &Printed) {
        if self.is_terminal {
            write(&printed.stdout, &printed.stderr);
            self.shown.lock().unwrap_or_else(PoisonError::into_inner).append(printed);
        }
    }

    /// Shows what is left of all that the call printed.
    pub fn finish(self, all: &Printed) {
        let shown = self.shown.into_inner().unwrap_or_else(PoisonError::into_inner);
        let stdout = all.stdout.strip_prefix(&*shown.stdout).unwrap_or(&all.stdout);
        write(stdout, all.stderr.strip_prefix(&*shown.stderr).unwrap_or(&all.stderr));
    }
}

/// With a stream gone, there is nowhere left to report that to.
fn write(stdout: &[u8], stderr: &[u8]) {
    _ = io::stdout().write_all(stdout).and_then(|()| io::stdout().flush());
    _ = io::stderr().write_all(stderr);
}
