//! Keeps a failing remote from slowing a build down. Every request goes through [`Health`], which
//! gives it a time limit, and skips it for a while after the remote has failed.
//!
//! While the whole remote is down, no compile waits for it. A probe, which is a trivial read in the
//! background, detects when it is back.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cudascout_action::Digest;
use cudascout_action::remote::protocol::Traffic;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::problem::Problem;
use crate::reapi::Server;
use crate::settings::Settings;
use crate::store::Store;

/// The time limit for a short request, once the remote has answered at least one.
const SHORT_REQUEST_LIMIT: Duration = Duration::from_secs(5);
/// The time limit for a background request that tests whether the remote cache is up, which may
/// have to log in to a cloud first. It can be long, because no compile waits for it.
const LOGIN_LIMIT: Duration = Duration::from_secs(30);
/// If requests are in flight and nothing has been answered for this long, a test request checks
/// whether the remote cache is still up.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
/// How long a kind of request, such as uploading, is first paused after a failure. Each further
/// pause is four times as long, up to [`LONGEST_PAUSE`].
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(320);
/// The number of isolated problems, such as one damaged result, that pause a kind of request, such
/// as reading. Any other problem pauses it at once.
const STRIKES: u32 = 3;
/// After this long without a problem, the count of problems and the length of the pause are reset.
const TIME_TO_FORGET: Duration = Duration::from_secs(120);

/// A kind of request, each of which can be paused on its own. When reading is paused, the other two
/// are paused as well.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Read,
    Write,
    Execute,
}

/// A connection to the remote cache, with the record of recent failures that decides whether a
/// request is sent or skipped.
pub struct Health {
    pub settings: Settings,
    pub store: Arc<dyn Store>,
    warn: Box<dyn Fn(String) + Send + Sync>,
    is_down: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The back-off state of reading, writing and remote execution, indexed by [`Service`].
    pauses: [Pause; 3],
    last_answer: Option<Instant>,
    /// The traffic since the last call of [`Health::take_traffic`].
    traffic: Traffic,
}

/// The back-off state of one kind of request, such as uploading. A *strike* is one recent problem.
#[derive(Default)]
struct Pause {
    end: Option<Instant>,
    length: Duration,
    strikes: u32,
    last_strike: Option<Instant>,
    has_warned: bool,
}

impl Health {
    /// Creates the tracker. `warn` is called with a message for the first problem of each service.
    pub fn new(
        settings: Settings,
        store: Arc<dyn Store>,
        warn: Box<dyn Fn(String) + Send + Sync>,
    ) -> Self {
        Self { settings, store, warn, is_down: watch::Sender::new(false), state: Mutex::default() }
    }

    /// Makes a request, unless the service is paused. Its time limit is that of a short request
    /// plus `extra`. Returns `None` if the request is skipped, fails, or is abandoned because the
    /// remote went down.
    pub async fn attempt<T>(
        &self,
        service: Service,
        extra: Duration,
        request: impl Future<Output = Result<T, Problem>>,
    ) -> Option<T> {
        if self.is_paused(service) {
            return None;
        }
        let mut is_down = self.is_down.subscribe();
        let result = tokio::select! {
            result = with_time_limit(self.short_limit() + extra, request) => result,
            _ = is_down.wait_for(|is_down| *is_down) => return None,
        };
        match result {
            Ok(value) => {
                self.state().last_answer = Some(Instant::now());
                return Some(value);
            }
            // Probe before treating the whole remote as down. The failure may have hit only this
            // request, or one stale connection to a server that has restarted.
            Err(problem)
                if problem.is_connection_failure() && self.state().last_answer.is_some() =>
            {
                match self.probe(self.short_limit()).await {
                    Ok(()) => self.record_failure(service, &problem, true),
                    Err(problem) => self.fail(Service::Read, &problem),
                }
            }
            Err(problem) => self.fail(service, &problem),
        }
        None
    }

    /// Counts a problem, and warns the user if it is the service's first. The service is paused at
    /// once or, for an isolated problem, after [`STRIKES`] of them.
    pub fn fail(&self, service: Service, problem: &Problem) {
        // A refused action counts as an isolated problem, since workers crash and inputs are
        // evicted in any large cluster.
        let affects_one_action =
            service == Service::Execute && matches!(problem, Problem::Refused(_));
        self.record_failure(service, problem, problem.may_be_isolated() || affects_one_action);
    }

    fn record_failure(&self, service: Service, problem: &Problem, may_be_isolated: bool) {
        let message = self.settings.describe(problem);
        log::debug!("{message}");
        let is_paused = self.is_paused(service);
        let mut state = self.state();
        state.traffic.errors += 1;
        let pause = &mut state.pauses[service as usize];
        if !is_paused && pause.strike(may_be_isolated) && service == Service::Read {
            self.is_down.send_replace(true);
        }
        if !is_paused && !std::mem::replace(&mut pause.has_warned, true) {
            (self.warn)(format!("{message}; {}", service.consequence()));
        }
    }

    pub fn count(&self, traffic: Traffic) {
        self.state().traffic.add(traffic);
    }

    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.state().traffic)
    }

    /// Returns whether the user has been warned about any problem.
    pub fn has_warned(&self) -> bool {
        self.state().pauses.iter().any(|pause| pause.has_warned)
    }

    /// Connects and logs in before the first compile needs the remote. A failure is ignored here;
    /// that compile will run into it and report it.
    pub async fn warm_up(&self) {
        _ = self.probe(LOGIN_LIMIT).await;
    }

    /// Monitors the remote, and never returns. It detects a remote that stalls during long
    /// requests, and one that has come back after an outage.
    pub async fn watch(&self) {
        loop {
            sleep(LONGEST_SILENCE / 4).await;
            let is_down = *self.is_down.borrow();
            let (is_silent, is_pause_over) = {
                let state = self.state();
                // A recent transfer also shows that the remote is alive. On a saturated connection,
                // a probe would queue behind the uploads.
                let last_activity =
                    state.last_answer.max(self.store.as_cluster().and_then(Server::last_transfer));
                let is_silent = last_activity.is_none_or(|last| last.elapsed() > LONGEST_SILENCE);
                (is_silent, !state.pauses[Service::Read as usize].is_active())
            };
            // Each request in flight holds a receiver of `is_down`.
            let is_busy = self.is_down.receiver_count() > 0;
            if is_down && is_pause_over {
                self.try_to_resume().await;
            } else if !is_down
                && is_busy
                && is_silent
                && let Err(problem) = self.probe(self.short_limit()).await
                && !*self.is_down.borrow()
            {
                self.fail(Service::Read, &problem);
            }
        }
    }

    /// Checks that the remote answers within `limit`, by reading an index that is never written.
    pub async fn probe(&self, limit: Duration) -> Result<(), Problem> {
        match with_time_limit(limit, self.store.read_index(Digest::of("a probe"))).await? {
            Some(_) => Err(Problem::Damaged),
            None => {
                self.state().last_answer = Some(Instant::now());
                Ok(())
            }
        }
    }

    /// Resumes using the remote if it is back, or else starts a longer pause. The first probe
    /// connects and logs in. The second shows whether the remote answers quickly enough to be
    /// useful.
    async fn try_to_resume(&self) {
        if self.probe(LOGIN_LIMIT).await.is_ok() && self.probe(self.settings.timeout).await.is_ok()
        {
            log::debug!("the remote cache {} answers again, and is back in use", self.settings);
            self.is_down.send_replace(false);
        } else {
            self.state().pauses[Service::Read as usize].start();
        }
    }

    fn is_paused(&self, service: Service) -> bool {
        let is_down = *self.is_down.borrow();
        is_down || self.state().pauses[service as usize].is_active()
    }

    fn short_limit(&self) -> Duration {
        match self.state().last_answer {
            Some(_) => SHORT_REQUEST_LIMIT.max(self.settings.timeout),
            None => self.settings.timeout,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service {
    /// Returns the end of a warning, which says how the build goes on without this service.
    fn consequence(self) -> &'static str {
        match self {
            Self::Read => "compiling locally",
            Self::Write => "results are not uploaded",
            Self::Execute => "steps run locally",
        }
    }
}

impl Pause {
    /// Records a problem, and returns whether it starts a pause.
    fn strike(&mut self, may_be_isolated: bool) -> bool {
        if self.last_strike.max(self.end).is_some_and(|last| last.elapsed() > TIME_TO_FORGET) {
            (self.strikes, self.length) = (0, Duration::ZERO);
        }
        self.last_strike = Some(Instant::now());
        self.strikes += if may_be_isolated { 1 } else { STRIKES };
        let starts = self.strikes >= STRIKES;
        if starts {
            self.start();
        }
        starts
    }

    fn start(&mut self) {
        self.strikes = 0;
        self.length = (self.length * 4).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.end = Some(Instant::now() + self.length);
    }

    fn is_active(&self) -> bool {
        self.end.is_some_and(|end| Instant::now() < end)
    }
}

/// Awaits `request`, and fails with [`Problem::TimedOut`] if it takes longer than `limit`.
pub async fn with_time_limit<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, Problem>>,
) -> Result<T, Problem> {
    timeout(limit, request).await.unwrap_or(Err(Problem::TimedOut))
}
