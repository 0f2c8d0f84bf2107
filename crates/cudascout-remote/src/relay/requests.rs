//! Answering the requests that compiles send to the relay. Each connection gets a thread, which
//! blocks on the asynchronous network tasks.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cudascout_action::Cache;
use cudascout_action::remote::frames;
use cudascout_action::remote::protocol::{
    self, Answer, Fault, RemoteAction, Reply, Request, Traffic, UploadHeader,
};
use cudascout_base::{System, files};
use cudascout_store::disk::{Partial, Staging};
use tokio::runtime::Handle;
use tokio::sync::{Notify, RwLock};

use crate::health::{Health, Service};
use crate::problem::Problem;
use crate::reapi::Executed;
use crate::results::Results;
use crate::settings::Settings;
use crate::store;

/// A step that has been queued or running remotely for this long is assumed to be stuck, and is run
/// locally.
const LONGEST_ACTION: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The state of the relay, the process that talks to the remote cache. All its connections from
/// compiles share it.
pub struct Relay {
    /// The connection to the remote, or `None` if it could not be set up.
    remote: Option<Backend>,
    /// The local cache, where the traffic statistics are stored.
    cache: Cache,
    total: Mutex<Traffic>,
    /// Pending warnings, which are sent with the next reply to any compile.
    warnings: Arc<Mutex<Vec<String>>>,
    /// Each upload holds a read lock, so taking the write lock waits for all the uploads.
    uploads: Arc<RwLock<()>>,
    finished: Notify,
}

struct Backend {
    results: Arc<Results>,
    /// The temporary folder in which results wait for their upload, to keep them out of memory.
    spool: Staging,
}

impl Relay {
    /// Creates the relay. Warnings are passed to `print` or, if that is `None`, sent to the
    /// compiles.
    pub fn new(system: &System, print: Option<fn(&str)>) -> Self {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let pending = warnings.clone();
        let warn = move |warning: String| match print {
            Some(print) => print(&warning),
            None => pending.lock().unwrap_or_else(PoisonError::into_inner).push(warning),
        };
        let remote = Backend::open(system, Box::new(warn.clone()));
        let relay = Self {
            remote: remote.map_err(|reason| warn(format!("{reason}; compiling locally"))).ok(),
            cache: Cache::new(system).unwrap_or_else(|_| Cache::none()),
            total: Mutex::default(),
            warnings,
            uploads: Arc::default(),
            finished: Notify::new(),
        };
        if relay.remote.is_none() {
            relay.record(Traffic { errors: 1, ..Traffic::default() });
        }
        relay
    }

    /// Waits until a [`Request::Finish`] has been answered.
    pub async fn finished(&self) {
        self.finished.notified().await;
    }

    pub fn has_warned(&self) -> bool {
        self.remote.as_ref().is_none_or(|remote| remote.results.health.has_warned())
    }

    pub fn serve_in_thread(self: &Arc<Self>, stream: UnixStream) -> io::Result<()> {
        stream.set_nonblocking(false)?;
        let (relay, runtime) = (self.clone(), Handle::current());
        // An error means that the compile has disconnected, so there is nobody to report it to.
        std::thread::Builder::new().spawn(move || _ = relay.serve(&stream, &runtime)).map(drop)
    }

    fn serve(self: &Arc<Self>, stream: &UnixStream, runtime: &Handle) -> io::Result<()> {
        let (request, parts) = protocol::receive(BufReader::new(stream))?;
        let is_finish = matches!(request, Request::Finish);
        let answered = runtime.block_on(async {
            tokio::select! {
                biased;
                answered = self.answer(request, parts) => Some(answered),
                () = wait_for_disconnect(stream) => None,
            }
        });
        self.record_traffic();
        let Some((answer, parts)) = answered else { return Ok(()) };

        let warnings =
            std::mem::take(&mut *self.warnings.lock().unwrap_or_else(PoisonError::into_inner));
        let parts = Vec::from_iter(parts.iter().map(Vec::as_slice));
        let sent = protocol::send(stream, &Reply { answer, warnings }, &parts);
        if is_finish {
            self.finished.notify_one();
        }
        sent
    }

    async fn answer(
        self: &Arc<Self>,
        request: Request,
        parts: Vec<Vec<u8>>,
    ) -> (Answer, Vec<Vec<u8>>) {
        let nothing = (Answer::Nothing, Vec::new());
        match (request, &self.remote) {
            (Request::Finish, _) => {
                let _no_uploads_left = self.uploads.write().await;
                self.record_traffic();
                (
                    Answer::Finished(*self.total.lock().unwrap_or_else(PoisonError::into_inner)),
                    Vec::new(),
                )
            }
            (Request::Upload(_), None) => {
                self.record(Traffic { lost_uploads: 1, ..Traffic::default() });
                nothing
            }
            (_, None) => nothing,
            (Request::Entries(key), Some(remote)) => {
                let rows = remote.results.entries(key).await.into_iter();
                let (archives, entries) = rows.map(|row| (row.archive, row.entry)).unzip();
                (Answer::Entries(archives), entries)
            }
            (Request::Download { archive, milliseconds }, Some(remote)) => {
                let blobs =
                    remote.results.download(archive, Duration::from_millis(milliseconds)).await;
                blobs.map_or(nothing, |blobs| (Answer::Blobs, blobs))
            }
            (Request::Upload(upload), Some(remote)) => {
                self.start_upload(remote, upload, &parts).await;
                nothing
            }
            (Request::Execute(action), Some(remote)) => {
                remote.execute(&action).await.unwrap_or(nothing)
            }
            (Request::ReportFault(fault), Some(remote)) => {
                let (service, problem) = match fault {
                    Fault::Damaged => (Service::Read, Problem::Damaged),
                    Fault::FailedOnWorker => (Service::Execute, Problem::FailedOnWorker),
                };
                remote.results.health.fail(service, &problem);
                nothing
            }
        }
    }

    async fn start_upload(
        self: &Arc<Self>,
        remote: &Backend,
        upload: UploadHeader,
        parts: &[Vec<u8>],
    ) {
        let (results, spooled) = (remote.results.clone(), Partial::new_in(remote.spool.path()));
        let parts = Vec::from_iter(parts.iter().map(Vec::as_slice));
        let written =
            File::create(spooled.path()).and_then(|mut file| frames::write(&mut file, &parts));
        if let Err(error) = written {
            results.health.count(Traffic { lost_uploads: 1, ..Traffic::default() });
            return results.health.fail(Service::Write, &error.into());
        }
        let (relay, upload_guard) = (self.clone(), self.uploads.clone().read_owned().await);
        tokio::spawn(async move {
            results.upload(upload, spooled.path()).await;
            tokio::task::block_in_place(|| relay.record_traffic());
            drop((spooled, upload_guard));
        });
    }

    fn record_traffic(&self) {
        if let Some(remote) = &self.remote {
            self.record(remote.results.health.take_traffic());
        }
    }

    /// Adds `traffic` to this relay's total, and to the statistics that `cache stats` shows.
    fn record(&self, traffic: Traffic) {
        if traffic != Traffic::default() {
            self.total.lock().unwrap_or_else(PoisonError::into_inner).add(traffic);
            self.cache.finish(&|stats| stats.traffic.add(traffic));
        }
    }
}

impl Backend {
    /// Sets up the client for the configured remote. On failure, returns a message for the user.
    fn open(system: &System, warn: Box<dyn Fn(String) + Send + Sync>) -> Result<Self, String> {
        let unusable = |error: cudascout_base::Error| {
            format!("the remote cache is not used: {}", error.message())
        };
        let settings = Settings::new(system).map_err(unusable)?;
        let spool = Staging::new_in(&files::absolute(&std::env::temp_dir())).map_err(unusable)?;
        let store = store::open(&settings).map_err(|problem| settings.describe(&problem))?;
        let results = Arc::new(Results::new(Health::new(settings, store, warn)));
        let watched = results.clone();
        tokio::spawn(async move { tokio::join!(watched.health.warm_up(), watched.health.watch()) });
        Ok(Self { results, spool })
    }

    async fn execute(&self, action: &RemoteAction) -> Option<(Answer, Vec<Vec<u8>>)> {
        let health = &self.results.health;
        let count = |traffic| health.count(traffic);
        let executed = health.store.as_cluster()?.execute(action, &count);
        Some(match health.attempt(Service::Execute, LONGEST_ACTION, executed).await? {
            Some(Executed { printed, seconds }) => (Answer::Executed { seconds }, printed.into()),
            None => (Answer::Failed, Vec::new()),
        })
    }
}

/// Waits until the compile closes its connection, as it does to cancel a step.
async fn wait_for_disconnect(mut stream: &UnixStream) {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let read = stream.set_nonblocking(true).and_then(|()| stream.read(&mut [0]));
        _ = stream.set_nonblocking(false);
        if !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            return;
        }
    }
}
