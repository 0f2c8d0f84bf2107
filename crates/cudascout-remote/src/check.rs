//! The test of a remote cache that `cudascout doctor` runs. It writes to the remote only if the
//! settings allow a build to write.

use std::time::{Duration, Instant};

use cudascout_action::Digest;

use crate::health::{Health, with_time_limit};
use crate::index::{self, Index};
use crate::problem::Problem;
use crate::settings::Settings;
use crate::store;

/// The time limit for a test: long enough to log in to a cloud, and short enough for a user to
/// wait.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Tests each feature of the remote that the settings enable. Returns a message for the user, which
/// says either what works or what is wrong.
pub fn check(settings: Settings) -> Result<String, String> {
    let runtime = crate::relay::runtime().map_err(|error| settings.describe(&error.into()))?;
    let store = runtime.block_on(async { store::open(&settings) });
    let store = store.map_err(|problem| settings.describe(&problem))?;
    let health = Health::new(settings, store, Box::new(drop));
    let working = runtime.block_on(test_features(&health));
    // Do not wait for the runtime's tasks: a read from a stalled disk cannot be cancelled.
    runtime.shutdown_background();
    match working {
        Ok(working) => Ok(format!("the remote cache {} {}", health.settings, working.join(", "))),
        Err(problem) => Err(health.settings.describe(&problem)),
    }
}

async fn test_features(health: &Health) -> Result<Vec<String>, Problem> {
    let (settings, limit) = (&health.settings, TIME_LIMIT.max(health.settings.timeout));
    health.probe(limit).await?;
    let start = Instant::now();
    health.probe(settings.timeout).await?;
    let mut working = vec![format!("answers in {} ms", start.elapsed().as_millis())];

    if settings.writes {
        with_time_limit(limit, write_and_read_back(health)).await?;
        working.push("accepts uploads".to_owned());
    }
    if settings.executes
        && let Some(cluster) = health.store.as_cluster()
    {
        if !cluster.capabilities().await?.has_workers {
            return Err(Problem::HasNoWorkers);
        }
        working.push("offers remote execution".to_owned());
    }
    Ok(working)
}

/// Writes an empty archive and an empty index, and reads the index back. Every test writes the same
/// two small files, which no compile ever requests.
async fn write_and_read_back(health: &Health) -> Result<(), Problem> {
    let (store, key) = (&health.store, Digest::of("cudascout doctor"));
    let archive = index::compress(&[])?;
    let blob = index::digest_of(&archive);
    store.write_archive(blob, archive.into()).await?;
    store.write_index(key, Index::empty(key).encode()?.into(), blob).await?;
    let index = store.read_index(key).await?.ok_or(Problem::RejectsUploads)?;
    Index::decode(&index, key).map(drop)
}
