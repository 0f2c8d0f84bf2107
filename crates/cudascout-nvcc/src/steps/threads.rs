//! Running the steps of one call side by side.

use std::iter;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use cudascout_base::files;

use crate::jobs::core_count;

/// Long enough for a step that was just started to show as running.
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

/// How many steps run at once.
#[derive(Clone, Copy)]
pub enum Width {
    Fixed(usize),
    /// One, and a further one whenever this says that there is room.
    Growing(fn() -> bool),
}

impl Width {
    /// With no number, steps are added only while the machine has a core to spare, as it does near
    /// the end of a parallel build.
    pub fn of(threads: Option<usize>) -> Self {
        threads.map_or(Self::Growing(has_idle_core), Self::Fixed)
    }
}

/// Calls `work` with each number below `count`, until it gives `false`. The lowest that `is_ready` goes
/// first. If none is ready, `work` may get the lowest that is left, and must then wait for its input.
pub fn side_by_side(
    count: usize,
    width: Width,
    is_ready: &(dyn Fn(usize) -> bool + Sync),
    work: &(dyn Fn(usize) -> bool + Sync),
) {
    let left = Mutex::new(Vec::from_iter(0..count));
    let take = |may_wait: bool| {
        let mut left = lock(&left);
        let first = (may_wait && !left.is_empty()).then_some(0);
        let place = left.iter().position(|&index| is_ready(index)).or(first)?;
        Some(left.remove(place))
    };
    let run = |index| {
        if !work(index) {
            lock(&left).clear();
        }
    };
    let run_all = || iter::from_fn(|| take(true)).for_each(run);
    thread::scope(|scope| match width {
        Width::Fixed(threads) => {
            (1..threads.min(count)).for_each(|_| _ = scope.spawn(run_all));
            run_all();
        }
        Width::Growing(_) if count <= 1 => run_all(),
        Width::Growing(has_room) => {
            let left = &left;
            let watcher = scope.spawn(move || {
                while !lock(left).is_empty() {
                    thread::park_timeout(BETWEEN_LOOKS);
                    // Work that waits leaves the core idle, so more and more of it would be started.
                    if let Some(index) = has_room().then(|| take(false)).flatten() {
                        scope.spawn(move || run(index));
                    }
                }
            });
            run_all();
            watcher.thread().unpark();
        }
    });
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The kernel counts the threads that can run just now. This one is among them and will sleep again,
/// so a count that equals the cores leaves one free.
fn has_idle_core() -> bool {
    static CORES: LazyLock<usize> = LazyLock::new(core_count);
    let load = files::read_text("/proc/loadavg".as_ref()).unwrap_or_default();
    let running = load.split([' ', '/']).nth(3).and_then(|count| count.parse::<usize>().ok());
    running.is_some_and(|running| running <= *CORES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_is_ready_goes_first() {
        let order = Mutex::new(Vec::new());
        side_by_side(4, Width::Fixed(1), &|index| index % 2 == 1, &|index| {
            lock(&order).push(index);
            true
        });
        assert_eq!(*lock(&order), [1, 3, 0, 2]);
    }

    #[test]
    fn an_idle_core_gets_work_that_is_ready() {
        let together = std::sync::Barrier::new(2);
        let threads = Mutex::new(Vec::new());
        side_by_side(2, Width::Growing(|| true), &|_| true, &|_| {
            together.wait();
            lock(&threads).push(thread::current().id());
            true
        });
        assert!(matches!(lock(&threads)[..], [one, other] if one != other));
    }

    #[test]
    fn an_idle_core_gets_no_work_that_would_wait() {
        let caller = thread::current().id();
        side_by_side(3, Width::Growing(|| true), &|_| false, &|_| {
            assert_eq!(thread::current().id(), caller);
            thread::sleep(BETWEEN_LOOKS * 4);
            true
        });
    }
}
