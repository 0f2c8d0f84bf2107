//! Running jobs on the cores that Cargo's jobserver grants, longest first.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use cudascout_base::{Error, ErrorKind, Result, sort_by_key};
use cudascout_engine::prelude::*;
use jobserver::{Acquired, Client};

/// A core that is free is granted well within this time.
const TIME_TO_GRANT: Duration = Duration::from_millis(200);

/// How many cores this process may run on.
pub fn core_count() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The right to use some cores. This process always has one of its own.
pub struct Cores {
    client: Client,
    count: usize,
}

/// What is known of a job before it runs.
pub struct Load {
    /// In any unit, the same for all.
    pub cost: f64,
    /// How many cores it can use at once.
    pub width: usize,
}

enum Message<T> {
    Granted(Acquired),
    Finished(usize, usize, Result<T>),
}

impl Cores {
    /// The share of the Cargo or make that started this process, or else `count` cores.
    pub fn inherited_or(count: usize) -> Result<Self> {
        // SAFETY: the descriptors that the variables name were inherited, and nothing closes them.
        match unsafe { Client::from_env() } {
            Some(client) => Ok(Self { client, count }),
            None => Self::exactly(count),
        }
    }

    pub fn exactly(count: usize) -> Result<Self> {
        Ok(Self { client: Client::new(count.saturating_sub(1)).map_err(failure)?, count })
    }

    /// Calls `work` with each job's index and number of cores. After a failure no job is started,
    /// but those that are running finish, so that their work is not lost.
    pub fn run<T: Send + 'static>(
        &self,
        loads: &[Load],
        work: impl Fn(usize, usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut queue: Vec<_> = (0..loads.len()).collect();
        sort_by_key(&mut queue, |index| std::cmp::Reverse((loads[*index].cost * 1000.0) as u64));
        let mut queue = VecDeque::from(queue);
        let mut outcomes: Vec<Option<Result<T>>> = loads.iter().map(|_| None).collect();

        thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            let granted = sender.clone();
            let grant = move |token: std::io::Result<Acquired>| {
                _ = token.map(|token| granted.send(Message::Granted(token)));
            };
            let helper = self.client.clone().into_helper_thread(grant).map_err(failure)?;

            let (mut tokens, mut asked_for, mut busy) = (Vec::new(), 0, 0);
            let mut cost_left: f64 = loads.iter().map(|load| load.cost).sum();
            let mut has_waited = false;
            while busy > 0 || !queue.is_empty() {
                if queue.is_empty() {
                    tokens.truncate(busy - 1);
                }
                while !queue.is_empty() && tokens.len() + asked_for + 1 < self.count {
                    helper.request_token();
                    asked_for += 1;
                }
                let free = tokens.len() + 1 - busy;
                let mut patience = Duration::MAX;
                if let Some(&index) = queue.front().filter(|_| free > 0) {
                    // A job gets the share of the cores that it has of the work that is left.
                    let Load { cost, width } = loads[index];
                    let share = (cost / cost_left.max(cost) * self.count as f64).round() as usize;
                    let wanted = share.clamp(1, width.max(1));
                    if wanted <= free || asked_for == 0 || std::mem::take(&mut has_waited) {
                        let (cores, sender, work) = (wanted.min(free), sender.clone(), &work);
                        scope.spawn(move || {
                            // A panic must still be heard of, or this loop would wait for ever.
                            let outcome = catch_unwind(AssertUnwindSafe(|| work(index, cores)));
                            let panicked =
                                || Err(Error::new(ErrorKind::Tool, "a compile job panicked"));
                            sender.send(Message::Finished(
                                index,
                                cores,
                                outcome.unwrap_or_else(|_| panicked()),
                            ))
                        });
                        busy += cores;
                        queue.pop_front();
                        continue;
                    }
                    patience = TIME_TO_GRANT;
                }
                let Ok(message) = receiver.recv_timeout(patience) else {
                    has_waited = true;
                    continue;
                };
                match message {
                    Message::Granted(token) => {
                        tokens.push(token);
                        asked_for -= 1;
                    }
                    Message::Finished(index, cores, outcome) => {
                        busy -= cores;
                        cost_left -= loads[index].cost;
                        queue.retain(|_| outcome.is_ok());
                        outcomes[index] = Some(outcome);
                    }
                }
            }
            Ok::<(), Error>(())
        })?;
        outcomes.into_iter().flatten().collect()
    }
}

fn failure(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot set up parallel jobs: {error}")).caused_by(error)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::{Barrier, Mutex};

    use cudascout_engine::prelude::*;

    use super::*;

    fn loads(costs: &[f64], width: usize) -> Vec<Load> {
        costs.iter().map(|cost| Load { cost: *cost, width }).collect()
    }

    #[test]
    fn the_longest_starts_first_and_results_keep_their_order() {
        let started = Mutex::new(Vec::new());
        let note = |index, _| {
            started.lock().unwrap().push(index);
            Ok(index)
        };
        assert_eq!(
            Cores::exactly(1).unwrap().run(&loads(&[1.0, 3.0, 2.0], 4), note).unwrap(),
            [0, 1, 2]
        );
        assert_eq!(*started.lock().unwrap(), [1, 2, 0]);
    }

    #[test]
    fn all_cores_are_used_and_no_more() {
        let (running, most, together) = (AtomicUsize::new(0), AtomicUsize::new(0), Barrier::new(3));
        let work = |_, cores| {
            most.fetch_max(running.fetch_add(cores, SeqCst) + cores, SeqCst);
            together.wait();
            Ok(running.fetch_sub(cores, SeqCst))
        };
        Cores::exactly(3).unwrap().run(&loads(&[1.0; 9], 1), work).unwrap();
        assert_eq!(most.into_inner(), 3);
    }

    #[test]
    fn spare_cores_go_to_a_files_other_architectures() {
        let cores = |width| {
            Cores::exactly(8).unwrap().run(&loads(&[1.0], width), |_, cores| Ok(cores)).unwrap()
        };
        assert_eq!((cores(1), cores(4)), (vec![1], vec![4]));
    }

    #[test]
    fn a_failure_starts_no_further_job() {
        let started = AtomicUsize::new(0);
        let fail = |_, _| Err::<(), _>(Error::invalid(started.fetch_add(1, SeqCst).to_string()));
        assert!(Cores::exactly(1).unwrap().run(&loads(&[1.0; 5], 1), fail).is_err());
        assert_eq!(started.into_inner(), 1);
    }
}
