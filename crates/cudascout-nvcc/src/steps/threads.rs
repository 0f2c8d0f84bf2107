//! Running the steps of one call side by side.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use cudascout_base::files;

use crate::jobs::core_count;

/// Long enough for a step that was just started to show as running.
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

/// Calls `work` with each number below `count`, in order, until it gives `false`.
///
/// As many run at once as `threads` says. With no number, more than one run only while the machine
/// has a core to spare, as it does near the end of a parallel build.
pub fn side_by_side(count: usize, threads: Option<usize>, work: &(dyn Fn(usize) -> bool + Sync)) {
    let next = AtomicUsize::new(0);
    let is_any_left = || next.load(Ordering::Relaxed) < count;
    let take_one = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        if index < count && !work(index) {
            next.store(count, Ordering::Relaxed);
        }
    };
    let take_all = || {
        while is_any_left() {
            take_one()
        }
    };
    thread::scope(|scope| {
        let Some(threads) = threads.or((count <= 1).then_some(1)) else {
            let watcher = scope.spawn(|| {
                let cores = core_count();
                while is_any_left() {
                    thread::park_timeout(BETWEEN_LOOKS);
                    if is_any_left() && has_idle_core(cores) {
                        scope.spawn(take_one);
                    }
                }
            });
            take_all();
            return watcher.thread().unpark();
        };
        (1..threads.min(count)).for_each(|_| _ = scope.spawn(take_all));
        take_all();
    });
}

/// The kernel counts the threads that can run just now. This one is among them and will sleep again,
/// so a count that equals the cores leaves one free.
fn has_idle_core(cores: usize) -> bool {
    let load = files::read_text("/proc/loadavg".as_ref()).unwrap_or_default();
    let running = load.split([' ', '/']).nth(3).and_then(|count| count.parse::<usize>().ok());
    running.is_some_and(|running| running <= cores)
}
