//! Deciding how many of this process's programs run at once. One always may.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use cudascout_base::files;
use jobserver::{Acquired, Client, HelperThread};

/// Long enough for a program that was just started to show as running.
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

/// How many cores this process may run on.
pub fn core_count() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// How many programs may run at once.
#[derive(Clone, Copy)]
pub enum Parallelism {
    /// This many, whatever else runs.
    Exactly(usize),
    /// This many, or fewer if the jobserver of the Make or Cargo above grants fewer.
    AtMost(usize),
    /// As many as that jobserver grants. Without one, a further program starts when a core is idle.
    Spare,
}

pub struct Cores {
    limit: usize,
    source: Source,
    shared: Arc<Shared>,
}

/// What allows a second program to start.
enum Source {
    LimitAlone,
    /// The thread that waits for its tokens is started when the first is needed.
    Jobserver(Client, OnceLock<Option<HelperThread>>),
    /// The function tells whether a core is idle.
    Idleness(fn() -> bool),
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: usize,
    /// By rank, and then by arrival.
    waiting: BTreeSet<((usize, usize), u64)>,
    arrivals: u64,
    last_start: Option<Instant>,
    tokens: Vec<Acquired>,
    is_token_requested: bool,
}

/// The right to run one program, until this is dropped.
pub struct Core<'a>(&'a Shared);

impl Cores {
    pub fn new(parallelism: Parallelism) -> Self {
        let jobserver_or = |otherwise| {
            // SAFETY: nothing in this process closes the descriptors that it inherited. If Make did
            // not pass them on, the numbers are refused unless they are pipes.
            match unsafe { Client::from_env_ext(true) }.client {
                Ok(client) => Source::Jobserver(client, OnceLock::new()),
                Err(_) => otherwise,
            }
        };
        let (limit, source) = match parallelism {
            Parallelism::Exactly(count) => (count, Source::LimitAlone),
            Parallelism::AtMost(count) => (count, jobserver_or(Source::LimitAlone)),
            Parallelism::Spare => (usize::MAX, jobserver_or(Source::Idleness(has_idle_core))),
        };
        Self { limit, source, shared: Arc::default() }
    }

    /// Waits for a core. `None` once `should_stop` gives `true`.
    pub fn take(&self, rank: (usize, usize), should_stop: &dyn Fn() -> bool) -> Option<Core<'_>> {
        let mut state = self.shared.state();
        state.arrivals += 1;
        let place = (rank, state.arrivals);
        state.waiting.insert(place);
        let is_granted = loop {
            if should_stop() {
                break false;
            }
            if state.waiting.first() == Some(&place) && self.has_room(&mut state) {
                break true;
            }
            let woken = self.shared.changed.wait_timeout(state, BETWEEN_LOOKS);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        };
        state.waiting.remove(&place);
        if is_granted {
            state.running += 1;
            state.last_start = Some(Instant::now());
        }
        self.shared.settle(state);
        is_granted.then(|| Core(&self.shared))
    }

    fn has_room(&self, state: &mut State) -> bool {
        match &self.source {
            _ if state.running == 0 => true,
            _ if state.running >= self.limit => false,
            Source::LimitAlone => true,
            Source::Idleness(has_idle_core) => {
                state.last_start.is_none_or(|start| start.elapsed() >= BETWEEN_LOOKS)
                    && has_idle_core()
            }
            Source::Jobserver(..) if state.tokens.len() >= state.running => true,
            Source::Jobserver(client, helper) => {
                if !std::mem::replace(&mut state.is_token_requested, true) {
                    let helper = helper.get_or_init(|| self.start_helper(client));
                    helper.iter().for_each(HelperThread::request_token);
                }
                false
            }
        }
    }

    fn start_helper(&self, client: &Client) -> Option<HelperThread> {
        let shared = Arc::clone(&self.shared);
        let receive = move |token: std::io::Result<Acquired>| {
            // After an error no more are asked for, and programs run one at a time.
            let Ok(token) = token else { return };
            let mut state = shared.state();
            state.tokens.push(token);
            state.is_token_requested = false;
            shared.settle(state);
        };
        client.clone().into_helper_thread(receive).ok()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives back the tokens that nobody here needs, and wakes those who wait.
    fn settle(&self, mut state: MutexGuard<'_, State>) {
        // The first program runs on the token that this process was started with.
        let needed = (state.running + state.waiting.len()).saturating_sub(1);
        state.tokens.truncate(needed);
        self.changed.notify_all();
    }
}

impl Drop for Core<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.running -= 1;
        self.0.settle(state);
    }
}

fn has_idle_core() -> bool {
    static CORES: OnceLock<usize> = OnceLock::new();
    let load = files::read_text("/proc/loadavg".as_ref()).unwrap_or_default();
    shows_idle_core(&load, *CORES.get_or_init(core_count))
}

/// The kernel counts the threads that can run just now. The one that asks is among them and will sleep
/// again, so a count that equals the cores leaves one free. gVisor always says 0, which tells nothing.
fn shows_idle_core(load: &str, cores: usize) -> bool {
    let running = load.split([' ', '/']).nth(3).and_then(|count| count.parse().ok());
    running.is_some_and(|running| (1..=cores).contains(&running))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn cores(limit: usize, source: Source) -> Cores {
        Cores { limit, source, shared: Arc::default() }
    }

    /// How many cores can be taken before a request has to wait for long.
    fn granted(cores: &Cores) -> usize {
        let take = || {
            let looks = AtomicUsize::new(0);
            cores.take((0, 0), &|| looks.fetch_add(1, Ordering::Relaxed) > 40)
        };
        Vec::from_iter(std::iter::from_fn(take).take(5)).len()
    }

    #[test]
    fn a_limit_or_idleness_decides_how_many_run() {
        assert_eq!(granted(&cores(3, Source::LimitAlone)), 3);
        assert_eq!(granted(&cores(4, Source::Idleness(|| true))), 4);
        assert_eq!(granted(&cores(4, Source::Idleness(|| false))), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_jobserver_grants_the_cores_and_gets_them_back() {
        let make = Client::new(2).unwrap();
        let cores = cores(usize::MAX, Source::Jobserver(make.clone(), OnceLock::new()));
        assert_eq!(granted(&cores), 3);
        drop(cores);
        assert_eq!(make.available().unwrap(), 2);
    }

    #[test]
    fn the_lowest_rank_goes_first() {
        let (cores, order) = (&cores(1, Source::LimitAlone), &Mutex::new(Vec::new()));
        let first = cores.take((0, 0), &|| false);
        thread::scope(|scope| {
            for rank in [3, 1, 2] {
                scope.spawn(move || {
                    let _core = cores.take((0, rank), &|| false);
                    order.lock().unwrap().push(rank);
                });
            }
            while cores.shared.state().waiting.len() < 3 {
                thread::yield_now();
            }
            drop(first);
        });
        assert_eq!(*order.lock().unwrap(), [1, 2, 3]);
    }

    #[test]
    fn a_load_that_is_always_zero_shows_no_idle_core() {
        let loads = ["0.00 0.00 0.00 0/0 0", "1.50 1.00 0.50 2/90 77", "1.50 1.00 0.50 3/90 77"];
        assert_eq!(loads.map(|load| shows_idle_core(load, 2)), [false, true, false]);
    }
}
