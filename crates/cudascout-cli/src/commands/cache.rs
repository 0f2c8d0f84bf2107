use cudascout_action::remote::protocol::Traffic;
use cudascout_action::{CacheFolder, Stats, UncachedCalls};
use cudascout_base::Result;
use cudascout_engine::Request;
use cudascout_home::wheel_caches::WHEEL_CACHES;
use cudascout_store::disk;
use serde_json::json;

use crate::args::CacheAction;
use crate::json;
use crate::output::{Output, mebibytes};

pub fn run(request: &Request, action: CacheAction, output: &Output) -> Result<()> {
    let system = request.machine()?;
    let cache = CacheFolder::new(&system)?;
    let wheels = Vec::from_iter(WHEEL_CACHES.iter().flat_map(|entry| entry.contents(&system)));
    let size_of_wheels = || wheels.iter().map(|folder| disk::size(folder)).sum::<u64>();
    let bytes = match action {
        CacheAction::Dir => return output.path_result(cache.path()),
        CacheAction::Stats { zero } => {
            stats(&cache, output)?;
            return if zero { cache.zero_stats() } else { Ok(()) };
        }
        CacheAction::Size => cache.size() + size_of_wheels(),
        CacheAction::Clean => {
            let wheel_bytes = size_of_wheels();
            wheels.iter().try_for_each(|folder| disk::remove(folder))?;
            cache.clean()? + wheel_bytes
        }
    };
    match action {
        _ if output.is_json => {
            output.json(json!({ "path": json::path(cache.path())?, "bytes": bytes }))
        }
        CacheAction::Size => output.text(format_args!("{bytes}\n")),
        _ => {
            output.note(format_args!("removed {}", mebibytes(bytes)));
            Ok(())
        }
    }
}

fn stats(cache: &CacheFolder, output: &Output) -> Result<()> {
    let (mut stats, bytes) = (cache.stats(), cache.size());
    stats.uncached.sort_by_key(|entry| (std::cmp::Reverse(entry.calls), entry.reason.clone()));
    let seconds_saved = stats.milliseconds_saved as f64 / 1000.0;
    if output.is_json {
        let uncached = stats.uncached.iter().map(
            |entry| json!({ "name": entry.name, "reason": entry.reason, "calls": entry.calls }),
        );
        return output.json(json!({
            "path": json::path(cache.path())?,
            "bytes": bytes,
            "hits": stats.hits,
            "misses": stats.misses,
            "steps_reused": stats.steps_reused,
            "steps_run": stats.steps_run,
            "seconds_saved": seconds_saved,
            "remote_hits": stats.remote_hits,
            "remote_steps_reused": stats.remote_steps_reused,
            "steps_run_remotely": stats.steps_run_remotely,
            "remote_bytes_read": stats.traffic.bytes_read,
            "remote_bytes_written": stats.traffic.bytes_written,
            "remote_errors": stats.traffic.errors,
            "remote_lost_uploads": stats.traffic.lost_uploads,
            "uncached": Vec::from_iter(uncached),
        }));
    }
    let mut lines = vec![
        format!("hits          {} of {} compiles", stats.hits, stats.hits + stats.misses),
        format!("steps         {} run, {} reused", stats.steps_run, stats.steps_reused),
        format!("time saved    {seconds_saved:.1} s"),
        format!("size          {}", mebibytes(bytes)),
    ];
    if stats.traffic != Traffic::default() {
        lines.extend(remote_lines(&stats));
    }
    lines.push(format!(
        "not cached    {}",
        stats.uncached.iter().map(|entry| entry.calls).sum::<u64>()
    ));
    for UncachedCalls { name, reason, calls } in &stats.uncached {
        lines.push(format!("{calls:>6}  {name}: {reason}"));
    }
    output.text(lines.join("\n") + "\n")
}

fn remote_lines(stats: &Stats) -> [String; 4] {
    let Traffic { bytes_read, bytes_written, errors, lost_uploads } = stats.traffic;
    [
        format!("remote hits   {}", stats.remote_hits),
        format!(
            "remote steps  {} run, {} reused",
            stats.steps_run_remotely, stats.remote_steps_reused
        ),
        format!("remote bytes  {} down, {} up", mebibytes(bytes_read), mebibytes(bytes_written)),
        format!("remote errors {errors}, and {lost_uploads} results not uploaded"),
    ]
}
