//! Limiting how many subprocesses this process runs at once. The first one may always run.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use cudascout_base::files;
use jobserver::{Acquired, Client, HelperThread};

/// How often to check for a free core. It is long enough for a program that was just started to
/// show up in the system's load.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Returns the number of cores that this process may run on.
pub fn core_count() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// How many programs may run at once.
#[derive(Clone, Copy)]
pub enum Parallelism {
    /// Up to this many, regardless of any jobserver or the machine's load.
    Exactly(usize),
    /// Up to this many, or fewer if the jobserver of a parent Make or Cargo grants fewer.
    AtMost(usize),
    /// As many as the jobserver of a parent Make or Cargo grants. Without a jobserver, another
    /// program starts whenever a core is idle.
    IdleCores,
}

/// Grants the right to run a program, within the limit that a [`Parallelism`] sets.
pub struct Cores {
    limit: usize,
    policy: Policy,
    shared: Arc<Shared>,
}

/// How to decide whether another program may start while some are already running.
enum Policy {
    /// Any number may run, up to the limit.
    LimitOnly,
    /// Each extra program needs a jobserver token. The thread that waits for tokens is started when
    /// the first one is needed.
    Jobserver(Client, OnceLock<Option<HelperThread>>),
    /// An extra program starts only if this function reports an idle core.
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
    /// The requests that are waiting for a core, ordered by priority and then by arrival.
    waiting: BTreeSet<((usize, usize), u64)>,
    arrivals: u64,
    last_start: Option<Instant>,
    tokens: Vec<Acquired>,
    is_token_requested: bool,
}

/// Permission to run one program. Dropping it frees the core.
pub struct Core<'a>(&'a Shared);

impl Cores {
    pub fn new(parallelism: Parallelism) -> Self {
        let jobserver_or = |otherwise| {
            // SAFETY: nothing in this process closes the file descriptors that it inherited. If
            // Make did not pass the jobserver's descriptors on, the numbers in `MAKEFLAGS` are
            // rejected unless they refer to pipes.
            match unsafe { Client::from_env_ext(true) }.client {
                Ok(client) => Policy::Jobserver(client, OnceLock::new()),
                Err(_) => otherwise,
            }
        };
        let (limit, policy) = match parallelism {
            Parallelism::Exactly(count) => (count, Policy::LimitOnly),
            Parallelism::AtMost(count) => (count, jobserver_or(Policy::LimitOnly)),
            Parallelism::IdleCores => (usize::MAX, jobserver_or(Policy::Idleness(has_idle_core))),
        };
        Self { limit, policy, shared: Arc::default() }
    }

    /// Waits for a free core; the lowest `rank` is served first. Returns `None` once `should_stop`
    /// returns `true`.
    pub fn take(&self, rank: (usize, usize), should_stop: &dyn Fn() -> bool) -> Option<Core<'_>> {
        let mut state = self.shared.state();
        state.arrivals += 1;
        let place = (rank, state.arrivals);
        state.waiting.insert(place);
        let is_granted = loop {
            if should_stop() {
                break false;
            }
            if state.waiting.first() == Some(&place) && self.may_start(&mut state) {
                break true;
            }
            let woken = self.shared.changed.wait_timeout(state, POLL_INTERVAL);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        };
        state.waiting.remove(&place);
        if is_granted {
            state.running += 1;
            state.last_start = Some(Instant::now());
        }
        self.shared.release_spare_tokens(state);
        is_granted.then(|| Core(&self.shared))
    }

    fn may_start(&self, state: &mut State) -> bool {
        match &self.policy {
            _ if state.running == 0 => true,
            _ if state.running >= self.limit => false,
            Policy::LimitOnly => true,
            Policy::Idleness(has_idle_core) => {
                state.last_start.is_none_or(|start| start.elapsed() >= POLL_INTERVAL)
                    && has_idle_core()
            }
            Policy::Jobserver(..) if state.tokens.len() >= state.running => true,
            Policy::Jobserver(client, helper) => {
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
            // After an error, no more tokens are requested, so programs run one at a time.
            let Ok(token) = token else { return };
            let mut state = shared.state();
            state.tokens.push(token);
            state.is_token_requested = false;
            shared.release_spare_tokens(state);
        };
        client.clone().into_helper_thread(receive).ok()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns unneeded tokens to the jobserver, and wakes the threads that wait for a core.
    fn release_spare_tokens(&self, mut state: MutexGuard<'_, State>) {
        // The first program needs no token: it uses the implicit one that this process was started
        // with.
        let needed = (state.running + state.waiting.len()).saturating_sub(1);
        state.tokens.truncate(needed);
        self.changed.notify_all();
    }
}

impl Drop for Core<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.running -= 1;
        self.0.release_spare_tokens(state);
    }
}

fn has_idle_core() -> bool {
    static CORES: OnceLock<usize> = OnceLock::new();
    let load = files::read_text("/proc/loadavg".as_ref()).unwrap_or_default();
    shows_idle_core(&load, *CORES.get_or_init(core_count))
}

/// Returns whether `load`, the contents of `/proc/loadavg`, shows an idle core.
///
/// Its fourth field counts the threads that are runnable right now. The calling thread is among
/// them and will sleep again, so a count equal to `cores` leaves one free. gVisor always reports 0,
/// which is no evidence of an idle core.
fn shows_idle_core(load: &str, cores: usize) -> bool {
    let running = load.split([' ', '/']).nth(3).and_then(|count| count.parse().ok());
    running.is_some_and(|running| (1..=cores).contains(&running))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn cores(limit: usize, policy: Policy) -> Cores {
        Cores { limit, policy, shared: Arc::default() }
    }

    /// Returns how many cores can be taken, up to 5, before a request blocks.
    fn granted(cores: &Cores) -> usize {
        let take = || {
            let polls = AtomicUsize::new(0);
            cores.take((0, 0), &|| polls.fetch_add(1, Ordering::Relaxed) > 40)
        };
        Vec::from_iter(std::iter::from_fn(take).take(5)).len()
    }

    #[test]
    fn a_limit_or_idleness_decides_how_many_run() {
        assert_eq!(granted(&cores(3, Policy::LimitOnly)), 3);
        assert_eq!(granted(&cores(4, Policy::Idleness(|| true))), 4);
        assert_eq!(granted(&cores(4, Policy::Idleness(|| false))), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_jobserver_grants_the_cores_and_gets_them_back() {
        let make = Client::new(2).unwrap();
        let cores = cores(usize::MAX, Policy::Jobserver(make.clone(), OnceLock::new()));
        assert_eq!(granted(&cores), 3);
        drop(cores);
        assert_eq!(make.available().unwrap(), 2);
    }

    #[test]
    fn the_lowest_rank_goes_first() {
        let (cores, order) = (&cores(1, Policy::LimitOnly), &Mutex::new(Vec::new()));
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
