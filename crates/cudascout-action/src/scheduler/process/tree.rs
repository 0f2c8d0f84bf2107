//! Tracking a child process and its descendants through `/proc`.

use std::collections::HashSet;
use std::path::Path;

use cudascout_base::{distinct, files};

use crate::scheduler::procfs::{field, read_or_empty};

pub struct Tree {
    root: u64,
    members: HashSet<u64>,
    /// The processes known not to descend from the child, whose status need not be read again.
    unrelated: HashSet<u64>,
}

impl Tree {
    pub fn new(child: u32) -> Self {
        Self { root: child.into(), members: [child.into()].into(), unrelated: HashSet::new() }
    }

    /// Finds any new descendants, and returns the resident bytes of the whole tree.
    pub fn measure(&mut self) -> u64 {
        let names = files::names(Path::new("/proc"), |_| true).unwrap_or_default();
        let alive = distinct(names.iter().filter_map(|name| name.parse::<u64>().ok()));
        for known in [&mut self.members, &mut self.unrelated] {
            known.retain(|pid| alive.binary_search(pid).is_ok());
        }
        // Process IDs are assigned in increasing order, and wrap around when they run out. So the
        // IDs just below the child's belong to older processes, which cannot be its descendants.
        // Skip them, since reading them all would cost more than a small compile.
        let load = read_or_empty(Path::new("/proc/loadavg"));
        let newest = load.split_whitespace().nth(4).and_then(|number| number.parse().ok());
        let older = newest.map_or(0..0, |newest: u64| {
            if newest < self.root { newest + 1..self.root } else { 0..self.root }
        });
        let mut resident = 0;
        for pid in alive {
            if self.unrelated.contains(&pid) || older.contains(&pid) && !self.members.contains(&pid)
            {
                continue;
            }
            let status = read_or_empty(Path::new(&format!("/proc/{pid}/status")));
            let self_and_parent = [pid, field(&status, "PPid:").unwrap_or(0)];
            if self_and_parent.iter().any(|pid| self.members.contains(pid)) {
                self.members.insert(pid);
                resident += field(&status, "VmRSS:").unwrap_or(0) << 10;
            } else {
                self.unrelated.insert(pid);
            }
        }
        resident
    }

    /// Kills each known member. They cannot be killed as a group: they share the build's process
    /// group, so that Ctrl-C reaches them.
    pub fn kill(&self) {
        #[cfg(target_os = "linux")]
        for pid in &self.members {
            // SAFETY: `kill` takes only integers, and touches no memory.
            unsafe { libc::kill(*pid as libc::pid_t, libc::SIGKILL) };
        }
    }
}
