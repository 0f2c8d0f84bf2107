use cudascout_base::Result;
use cudascout_engine::Request;
use cudascout_engine::prelude::*;
use cudascout_nvcc::KernelCache;
use serde_json::json;

use crate::args::CacheAction;
use crate::json;
use crate::output::{Output, mebibytes};

pub fn run(request: &Request, action: CacheAction, output: &Output) -> Result<()> {
    let cache = KernelCache::new(&request.machine()?)?;
    let bytes = match action {
        CacheAction::Dir => return output.path_result(cache.path()),
        CacheAction::Stats => return stats(&cache, output),
        CacheAction::Size => cache.size(),
        CacheAction::Clean => cache.clean()?,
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

fn stats(cache: &KernelCache, output: &Output) -> Result<()> {
    let (stats, bytes) = (cache.stats(), cache.size());
    let seconds_saved = stats.milliseconds_saved as f64 / 1000.0;
    if output.is_json {
        let uncached = stats
            .uncached
            .iter()
            .map(|(reason, calls)| json!({ "reason": reason, "calls": calls }));
        return output.json(json!({
            "path": json::path(cache.path())?,
            "bytes": bytes,
            "hits": stats.hits,
            "misses": stats.misses,
            "steps_reused": stats.steps_reused,
            "steps_run": stats.steps_run,
            "seconds_saved": seconds_saved,
            "uncached": Vec::from_iter(uncached),
        }));
    }
    let steps = stats.steps_reused + stats.steps_run;
    let mut lines = vec![
        format!("hits          {} of {} compiles", stats.hits, stats.hits + stats.misses),
        format!(
            "steps reused  {} of {steps}, in the compiles that were no hit",
            stats.steps_reused
        ),
        format!("time saved    {seconds_saved:.1} s"),
        format!("size          {}", mebibytes(bytes)),
        format!("not cached    {}", stats.uncached.values().sum::<u64>()),
    ];
    lines.extend(stats.uncached.iter().map(|(reason, calls)| format!("{calls:>6}  {reason}")));
    output.text(lines.join("\n") + "\n")
}
