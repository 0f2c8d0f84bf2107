//! A child process, and those that it starts.

use std::collections::HashSet;
use std::path::Path;

use cudascout_base::{distinct, files};

use crate::scheduler::procfs::{field, text};

pub struct Tree {
    first: u64,
    members: HashSet<u64>,
    /// Those that were seen not to belong, and need not be read again.
    strangers: HashSet<u64>,
}

impl Tree {
    pub fn new(child: u32) -> Self {
        Self { first: child.into(), members: [child.into()].into(), strangers: HashSet::new() }
    }

    /// Finds its new processes, and gives the resident bytes of all.
    pub fn measure(&mut self) -> u64 {
        let names = files::names(Path::new("/proc"), |_| true).unwrap_or_default();
        let alive = distinct(names.iter().filter_map(|name| name.parse::<u64>().ok()));
        for known in [&mut self.members, &mut self.strangers] {
            known.retain(|process| alive.binary_search(process).is_ok());
        }
        // Numbers are given out in order, and start again when they run out. So those just below the
        // child's are older than it, and reading them all would cost more than a small compile.
        let load = text(Path::new("/proc/loadavg"));
        let newest = load.split_whitespace().nth(4).and_then(|number| number.parse().ok());
        let older = newest.map_or(0..0, |newest: u64| {
            if newest < self.first { newest + 1..self.first } else { 0..self.first }
        });
        let mut resident = 0;
        for process in alive {
            if self.strangers.contains(&process)
                || older.contains(&process) && !self.members.contains(&process)
            {
                continue;
            }
            let status = text(Path::new(&format!("/proc/{process}/status")));
            let lineage = [process, field(&status, "PPid:").unwrap_or(0)];
            if lineage.iter().any(|process| self.members.contains(process)) {
                self.members.insert(process);
                resident += field(&status, "VmRSS:").unwrap_or(0) << 10;
            } else {
                self.strangers.insert(process);
            }
        }
        resident
    }

    /// They share the build's process group, so that Ctrl-C reaches them, and are killed one by one.
    pub fn kill(&self) {
        #[cfg(target_os = "linux")]
        for process in &self.members {
            // SAFETY: `kill` takes plain numbers, and touches no memory.
            unsafe { libc::kill(*process as libc::pid_t, libc::SIGKILL) };
        }
    }
}
