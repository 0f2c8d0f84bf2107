//! Running a list of jobs on several threads, longest first. The scheduler in `cudascout-action`
//! still decides when each job's programs start.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use cudascout_base::Result;

/// Calls `work(index, rank)` for each job, `at_once` jobs at a time, and returns the results in
/// index order. `costs` has each job's expected seconds, and the longest job gets rank 0. After a
/// failure no new job is started, but running jobs finish, so that their work is not lost.
pub fn longest_first<T: Send>(
    costs: &[f64],
    at_once: usize,
    work: impl Fn(usize, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut order = Vec::from_iter(0..costs.len());
    order.sort_by_key(|&index| Reverse((costs[index] * 1000.0) as u64));
    let next = AtomicUsize::new(0);
    let run_next = || {
        let rank = next.fetch_add(1, Ordering::Relaxed);
        let index = *order.get(rank)?;
        Some((index, work(index, rank).inspect_err(|_| next.store(order.len(), Ordering::Relaxed))))
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let start = |_| scope.spawn(|| Vec::from_iter(std::iter::from_fn(&run_next)));
        let workers = Vec::from_iter((0..at_once.min(costs.len())).map(start));
        let joined = workers.into_iter().map(|worker| worker.join());
        joined
            .flat_map(|joined| joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use cudascout_base::Error;

    use super::*;

    #[test]
    fn the_longest_starts_first_and_results_keep_their_order() {
        assert_eq!(longest_first(&[1.0, 3.0, 2.0], 1, |_, rank| Ok(rank)).unwrap(), [2, 0, 1]);
    }

    #[test]
    fn as_many_run_at_once_as_is_asked() {
        let together = Barrier::new(3);
        let leaders = longest_first(&[1.0; 9], 3, |_, _| Ok(together.wait().is_leader())).unwrap();
        assert_eq!(leaders.into_iter().filter(|is_leader| *is_leader).count(), 3);
    }

    #[test]
    fn a_failure_starts_no_further_job() {
        let started = AtomicUsize::new(0);
        let fail = |_, _| {
            Err::<(), _>(Error::invalid(started.fetch_add(1, Ordering::Relaxed).to_string()))
        };
        assert!(longest_first(&[1.0; 5], 1, fail).is_err());
        assert_eq!(started.into_inner(), 1);
    }
}
